"""Structure files as databases and programs write them give the right cell, or name the cause."""

import gzip
import json
import pickle
import sys
from collections import Counter

import numpy as np
import pytest
import spglib
from ase import Atoms
from ase.constraints import FixAtoms
from ase.io import read, write
from cifs import cif, layered, magnetic, saved
from hypothesis import given
from hypothesis import strategies as st
from pymatgen.core import Lattice, Structure
from pymatgen.io.vasp import Incar, Poscar

import perovflow
from perovflow import InputError
from perovflow.chemistry.formulas import parse_formula
from perovflow.records import Geometry
from perovflow.structures.build import start_from_formula
from perovflow.structures.files import (
    checked,
    from_pymatgen,
    is_file_name,
    read_pymatgen,
    read_structure,
    to_pymatgen,
)
from perovflow.structures.hosts import Host
from perovflow.structures.neighbours import pairs_within
from perovflow.structures.slabs import fixed_atoms
from perovflow.structures.spacegroups import as_set, matrices, settings

CUBIC = (3.9, 3.9, 3.9), "Sr 0 0 0; Ti .5 .5 .5; O .5 .5 0"
RHOMBOHEDRAL = (5.38, 5.38, 5.38, 60.8, 60.8, 60.8), "La .25 .25 .25; Co 0 0 0; O .2 .3 .75"
HEXAGONAL = (5.44, 5.44, 13.1, 90, 90, 120), "La 0 0 .25; Co 0 0 0; O .55 0 .25"
PBNM = (5.55, 5.56, 7.85), "La .993 .03 .25; Fe 0 .5 0; O .07 .488 .25; O .72 .28 .04"
MONOCLINIC = (
    (5.8, 5.85, 8.25, 90, 90.2, 90),
    "Sr .495 .53 .25; Y .5 0 .5; Nb .5 0 0; O .23 .2 -.04; O .3 .73 -.04; O .43 -.02 .235",
)
SPINEL_1 = (8.08, 8.08, 8.08), "Mg 0 0 0; Al .625 .625 .625; O .387 .387 .387"
SPINEL_2 = (8.08, 8.08, 8.08), "Mg .125 .125 .125; Al .5 .5 .5; O .262 .262 .262"
SPINEL_FORMULA = "_chemical_formula_sum 'Al2 Mg O4'"


def described(atoms):
    cell = (atoms.cell, atoms.get_scaled_positions(), atoms.numbers)
    return atoms.get_chemical_formula(), spglib.get_symmetry_dataset(cell, 1e-3).number


def spellings(names, crystal, *expected, more=""):
    return [(cif(name, *crystal, more), expected) for name in names.split("|")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *spellings("Pm-3m|P m 3 m|PM3M|P 4/m -3 2/m|Pm-3m (221)|221|Oh^1", CUBIC, "O3SrTi", 221),
        *spellings("R -3 c :R|R -3 c|R-3cR|R -3 c RS|R -3 2/c", RHOMBOHEDRAL, "Co2La2O6", 167),
        *spellings("R -3 c {rhombohedral axes}", RHOMBOHEDRAL, "Co2La2O6", 167),
        *spellings("R -3 c :H|R-3c|R -3 c H|R-3c:h", HEXAGONAL, "Co6La6O18", 167),
        *spellings("P b n m|Pbnm|P 21/b 21/n 21/m", PBNM, "Fe4La4O12", 62),
        *spellings("P 21/n|P2_1/n|P2(1)/n|P 1 21/n 1|14", MONOCLINIC, "Nb2O12Sr4Y2", 14),
        *spellings("F d -3 m :1|F d -3 m S", SPINEL_1, "Al16Mg8O32", 227),
        *spellings("Fd-3m:2|F d -3 m Z|Fd3m (origin choice 2)", SPINEL_2, "Al16Mg8O32", 227),
        *spellings("Fd-3m", SPINEL_1, "Al16Mg8O32", 227, more=SPINEL_FORMULA),
        *spellings("Fd-3m", SPINEL_2, "Al16Mg8O32", 227, more=SPINEL_FORMULA),
        *spellings("|?", RHOMBOHEDRAL, "Co2La2O6", 167, more="_space_group_IT_number 167"),
        *spellings("", PBNM, "Fe4La4O12", 62, more="_space_group_name_Hall '-P 2c 2ab'"),
        *spellings("", PBNM, "Fe4La4O12", 62, more="_space_group.name_H-M_alt P b n m"),
        *spellings("P 21/n", MONOCLINIC, "Nb2O12Sr4Y2", 14, more="_space_group_IT_number 14"),
    ],
    ids=lambda value: value.split("\n")[1][31:] if isinstance(value, str) else "",
)
def test_a_space_group_without_operations(tmp_path, text, expected):
    assert described(read_structure(saved(tmp_path, text))) == expected


@given(st.integers(1, 530))
def test_every_setting_is_found_by_its_symbols(number):
    kind, known = spglib.get_spacegroup_type(number), spglib.get_symmetry_from_database(number)
    affine = np.tile(np.eye(4), (len(known["rotations"]), 1, 1))
    affine[:, :3, :3], affine[:, :3, 3] = known["rotations"], known["translations"]
    oblique = Lattice.from_parameters(5, 6, 7, 80, 100, 105).metric_tensor
    metric = (known["rotations"].mT @ oblique @ known["rotations"]).mean(axis=0)
    lattice, full = Lattice(np.linalg.cholesky(metric)), kind.international_full
    for symbol, hall in (
        (kind.international.split("=")[-1], ""),
        (full, ""),
        ("", kind.hall_symbol),
    ):
        found = settings(symbol, hall, "", "", lattice)
        assert as_set(affine) in [as_set(matrices(each.operations)) for each in found]


OPERATIONS = "loop_\n_symmetry_equiv_pos_as_xyz\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (cif("Q 9 z", *CUBIC), "space group 'Q 9 z' is not understood"),
        (cif("Q 9 z", *CUBIC, "_space_group_IT_number 1"), "'Q 9 z' is not understood"),
        (cif("P 21/q", *MONOCLINIC, "_space_group_IT_number 14"), "'P 21/q' is not understood"),
        (cif("P m -3 m S", *CUBIC), "is not understood"),
        (cif("", *CUBIC, "_space_group_name_Hall 'P 9'"), "'P 9' is not understood"),
        (cif("", *CUBIC, "_space_group_IT_number 231"), "no space group number 231"),
        (cif("R -3 c :R", *HEXAGONAL), "does not have the symmetry of R-3c:R"),
        (cif("Pn-3m", (4.27,) * 3, "Cu .25 .25 .25; O 0 0 0"), "could be Pn-3m:1 or Pn-3m:2"),
        (cif("", *CUBIC, OPERATIONS + "x,y,z\ny,z,x"), "operations is incomplete"),
        (cif("", *CUBIC, OPERATIONS + "a,b,c"), "operation 'a,b,c' is not understood"),
        (cif("Pm-3m", *CUBIC, "_chemical_formula_sum 'Sr Ti O4'"), "do not make up its formula"),
        (cif("Pm-3m", *CUBIC, "_chemical_formula_sum 'H Sr Ti O3'"), "has hydrogen"),
        (cif("Pm-3m", *CUBIC).replace("Ti .5", "Ti ?"), "x of Ti2 is missing"),
        (cif("Pm-3m", *CUBIC).replace(" Ti ", " Xx "), "'Xx' is not one element"),
        (cif("Pm-3m", *CUBIC).replace(" Ti ", " Ti/Nb "), "'Ti/Nb' is not one element"),
        (cif("Pm-3m", *CUBIC).replace("0 1\n", "0 1.3\n"), "site of Sr1 sum to 1.3"),
        (cif("Pm-3m", *CUBIC).replace("_cell_length_b 3.9\n", ""), "_cell_length_b is missing"),
        (cif("Pm-3m", *CUBIC)[:-4], "too few or too many values"),
        (cif("Pm-3m", *CUBIC) + cif("Pbnm", *PBNM), "holds 2 structures"),
        (cif("Pm-3m", *CUBIC, "_cell_wave_vector_x 0.95"), "incommensurate"),
        ("data_global\n_journal_year 1999\n", "no atom's position"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_a_cif_is_refused_for_its_real_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_structure(saved(tmp_path, text))


PUBLICATION = """data_global
_publ_section_title
;
data_ in a title, # 3
_cell_length_a 1
;
loop_
_publ_author_name
_publ_author_address
'Doe, J.'
"""
UNKNOWN = "data_overall\n_cell_length_a ?\nloop_\n_atom_site_label\n_atom_site_fract_x\n? ?\n"
TITANATE = cif("P m -3 m", *CUBIC)


@pytest.mark.parametrize(
    "text",
    [
        PUBLICATION + TITANATE,
        TITANATE + UNKNOWN,
        TITANATE.upper(),
        TITANATE.replace("_cell_", "_cell.").replace("_site_", "_site."),
        TITANATE.replace(" Sr ", " Sr2+ ").replace(" O ", " O-2 ").replace("5 1", "5 ?"),
        TITANATE.replace(".5", "1/2"),
        TITANATE.replace("Sr 0 0 0", "Sr . . ."),
        TITANATE.replace("fract", "Cartn").replace(".5", "1.95"),
        TITANATE + "La1 La 0 0 0 0.000\nO9 O .2 .2 .2 0\n",
        TITANATE + "O4 O .5 0 .5 1\nO5 O 0 .5 .5 1\n",
        TITANATE.replace(".5 0 1", ".5 0 1.004(5)").replace("0 0 1", "0 0 0.99(1)"),
        cif("Pm-3m", *CUBIC, "_chemical_formula_sum ?\n" + OPERATIONS + "?"),
        cif("Pm-3m", *CUBIC, "_chemical_formula_sum 'O3 Sr Ti'\n" + OPERATIONS + "x, y, z"),
        cif("Pm-3m", *CUBIC, OPERATIONS + "x,y,z\ny,z,x"),
        cif("Pm-3m", *CUBIC, OPERATIONS + "x,y,z").replace("test", "sm-standardized_unitcell")
        + TITANATE.replace("test", "sm-published_cell"),
        TITANATE.replace(" Ti ", " MTI3 "),
        TITANATE.replace("occupancy", "attached_hydrogens").replace(" 1\n", " ?\n"),
        TITANATE.replace("_atom_site_label", "_atom_site_description"),
    ],
    ids=range(18),
)
def test_the_forms_of_a_cif(tmp_path, text):
    assert described(atoms := read_structure(saved(tmp_path, text))) == ("O3SrTi", 221)
    assert atoms.get_volume() == pytest.approx(3.9**3)


def test_a_symbol_left_from_the_parent_cell_fills_no_vacancy(tmp_path):
    atoms = CUBIC[1] + "; O .5 0 .5"
    text = cif("Pm-3m", CUBIC[0], atoms, OPERATIONS + "x,y,z")
    assert read_structure(saved(tmp_path, text)).get_chemical_formula() == "O2SrTi"


def test_a_shared_site_as_the_pauling_file_writes_it(tmp_path):
    text = TITANATE.replace("Sr1 Sr", "La,Sr '0.6La + 0.4Sr'")
    assert Host.read(saved(tmp_path, text)).composition.formula == "La0.6Sr0.4TiO3"


def test_types_in_capitals_are_elements(tmp_path):
    text = cif("Pm-3m", (4.1,) * 3, "PB 0 0 0; HF .5 .5 .5; O .5 .5 0")
    assert read_structure(saved(tmp_path, text)).get_chemical_formula() == "HfO3Pb"


def test_rounded_special_positions_are_single_atoms(tmp_path):
    atoms = "Ba .333 .667 .75; Ni 0 0 0; O .146 .293 .25"
    text = cif("P63/mmc", (5.63, 5.63, 4.81, 90, 90, 120), atoms)
    assert described(read_structure(saved(tmp_path, text))) == ("Ba2Ni2O6", 194)


def test_a_cif_keeps_the_atoms_and_their_order_as_pymatgen_reads_them(tmp_path, data):
    """A calculation's id rests on them."""
    files = [f for f in sorted((data / "cif").iterdir()) if "PZT" not in f.name]
    for file in [*files, saved(tmp_path, cif("R -3 c", *HEXAGONAL))]:
        theirs = from_pymatgen(Structure.from_file(file))
        assert Geometry.of(read_structure(file)) == Geometry.of(theirs)


@pytest.mark.parametrize(
    ("a_site", "oxygen", "line", "formula"),
    [
        ("Sr 0 0 0", "0.9583", "", "SrFeO2.875"),
        ("Sr 0 0 0", "0.958", "Sr Fe O2.88", "SrFeO2.875"),
        ("Sr 0 0 0", "0.9167", "Sr Fe O3", "SrFeO2.75"),
        ("Sr 0 0 0", "0.95", "", "SrFeO2.85"),
        ("Sr 0 0 0", "0.97", "", "SrFeO2.91"),
        ("La 0 0 0 .6667; Sr 0 0 0 .3333", "1", "La0.7 Sr0.3 Fe O3", "La2SrFe3O9"),
        ("La 0 0 0 .604(5); Sr 0 0 0 .403(5)", "1.004(5)", "", "La0.6Sr0.4FeO3"),
        ("La 0 0 0 .61; Sr 0 0 0 .39", "1", "", "La0.61Sr0.39FeO3"),
        ("La 0 0 0 .55(5); Sr 0 0 0 .45(5)", "1", "", "La0.55Sr0.45FeO3"),
        ("Pb .04 0 0 .167", "1", "", "PbFeO3"),
    ],
)
def test_refined_occupancies(tmp_path, a_site, oxygen, line, formula):
    atoms = f"{a_site}; Fe .5 .5 .5; O .5 .5 0 {oxygen}"
    text = cif("Pm-3m", (3.9,) * 3, atoms, f"_chemical_formula_sum '{line}'")
    assert Host.read(saved(tmp_path, text)).composition.formula == formula


def test_an_occupancy_that_is_changed_is_reported_with_the_cells_formula(tmp_path, caplog):
    text = cif("Pm-3m", (3.9,) * 3, "La 0 0 0 .74(2); Sr 0 0 0 .26(2); Fe .5 .5 .5; O .5 .5 0")
    (row,) = perovflow.relax(saved(tmp_path, text), {"model": "toy"}).itertuples()
    assert (row.formula, row.structure.get_chemical_formula()) == (
        "La0.75Sr0.25FeO3",
        "Fe4La3O12Sr",
    )
    assert "La 0.74, Sr 0.26 is taken as La 0.75, Sr 0.25" in caplog.text


def test_an_oxygen_split_over_four_places_is_one_atom(tmp_path):
    atoms = "Sr 0 0 0; Fe .5 .5 .5; O .5 0 .5; O .5 .72 0 .25"
    host = Host.read(saved(tmp_path, cif("P4/mmm", (3.9,) * 3, atoms)))
    assert (host.composition.formula, host.period) == ("SrFeO3", 0)


def test_cation_vacancies_and_other_compounds_are_refused_by_name(tmp_path):
    for atoms, cause in (
        ("La 0 0 0 .9; Fe .5 .5 .5; O .5 .5 0", r"A site \(La\) sum to 0.9, .* cation vacancies"),
        ("Ni 0 0 0 .5; Mg 0 0 0 .5; O .5 .5 .5", "partly occupied sites and is not a perovskite"),
    ):
        with pytest.raises(InputError, match=cause):
            Host.read(saved(tmp_path, cif("Pm-3m", (3.9,) * 3, atoms)))


def assert_is_g_type(atoms, moments, size):
    i, j, _ = pairs_within(atoms, 4.3)
    iron = atoms.symbols == "Fe"
    assert (moments[i] * moments[j])[iron[i] & iron[j]] == pytest.approx(-(size**2))


@pytest.mark.parametrize("moment", ["0 0 4.2", "4.2(1) 0 0", "2.52 -3.36 0"])
@pytest.mark.parametrize("a_site", ["La .25 .25 .25", "La .25 .25 .25 .5; Sr .25 .25 .25 .5"])
def test_a_magnetic_cifs_moments_reach_vasp(tmp_path, moment, a_site):
    folder = perovflow.inputs(saved(tmp_path, magnetic(moment, a_site), "a.mcif"), tmp_path / "in")
    atoms = from_pymatgen(Poscar.from_file(folder / "POSCAR", check_for_potcar=False).structure)
    assert_is_g_type(atoms, np.array(Incar.from_file(folder / "INCAR")["MAGMOM"]), 4.2)


def test_moments_are_axial_and_those_not_collinear_are_reported(tmp_path, caplog):
    """A mirror reverses the components that lie in it, so these moments are canted."""
    more = "loop_\n_space_group_symop_magn_operation.xyz\nx,y,z,+1\n-x,y,z,+1\n"
    more += "loop_\n_atom_site_moment_label\n"
    more += "".join(f"_atom_site_moment_crystalaxis_{x}\n" for x in "xyz") + "Fe1 0.6 0 -3.95\n"
    atoms = read_structure(saved(tmp_path, cif("", (6, 3, 3), "Fe .25 0 0; O 0 0 0", more)))
    assert atoms.get_initial_magnetic_moments() == pytest.approx([-3.995, 3.995, 0], abs=1e-3)
    assert "not collinear: they lie up to 17° off" in caplog.text


VECTORS, HALVES = "1 0 0\n0 1 0\n0 0 1\n", "0 0 0\n.5 .5 .5\n.5 .5 0\n.5 0 .5\n0 .5 .5\n"
POSCAR = f"title\n3.9\n{VECTORS}Sr Ti O\n1 1 3\nDirect\n{HALVES}"
VASP_4 = POSCAR.replace("Sr Ti O\n", "")


@pytest.mark.parametrize(
    "text",
    [
        POSCAR.replace("\n", " ! remark 2\n"),
        POSCAR.replace("3.9\n", "3.9 scale\n").replace("1 1 3", "1 1 3 atoms"),
        POSCAR.replace("3.9", "-59.319"),
        POSCAR.replace("3.9", "0.39D+01"),
        POSCAR.replace("Sr Ti O", "Sr_sv/1a2b Ti_pv/3c O/4d"),
        POSCAR.replace("3.9\n1 0 0", "1.95 3.9 3.9\n2 0 0"),
        POSCAR.replace("3.9", "3.9 3.9 3.9").replace("Direct", "Cartesian"),
        POSCAR + "Lattice velocities and vectors\n1\n" + "0 0 0\n" * 3 + VECTORS,
        POSCAR + "\n20 20 20\n" + "0.1 0.2 0.3 0.4 0.5\n" * 1600,
        VASP_4.replace("title", "Sr Ti O"),
        VASP_4.replace("title", "cubic SrTiO3").replace("Direct", "Cartesian"),
    ],
    ids=range(11),
)
@pytest.mark.parametrize("name", ["POSCAR", "start.in"])
def test_the_forms_of_a_poscar(tmp_path, text, name):
    atoms = read_structure(saved(tmp_path, text, name))
    assert list(atoms.symbols) == ["Sr", "Ti", "O", "O", "O"] and described(atoms)[1] == 221
    assert atoms.cell.array == pytest.approx(3.9 * np.eye(3))


def test_vasp_4_elements_come_from_the_potcar_and_are_never_guessed(tmp_path):
    for title in ("title", "O3SrTi"):
        with pytest.raises(InputError, match="does not name its elements"):
            read_structure(saved(tmp_path, VASP_4.replace("title", title), "POSCAR"))
    saved(tmp_path, "".join(f" TITEL = PAW_PBE {e} 2000\n" for e in ("Ba_sv", "Zr", "O")), "POTCAR")
    assert read_structure(saved(tmp_path, VASP_4, "POSCAR")).get_chemical_formula() == "BaO3Zr"
    with pytest.raises(InputError, match="but the POTCAR beside it Ba Zr O"):
        read_structure(saved(tmp_path, VASP_4.replace("title", "Sr Ti O"), "POSCAR"))


@pytest.fixture(scope="module")
def ferrite():
    atoms = start_from_formula(parse_formula("LaFeO3"), 4)
    atoms.set_initial_magnetic_moments([0] * 4 + [4, -4, 4, -4] + [0] * 12)
    return atoms


def assert_is_alike(found, atoms):
    assert Counter(found.symbols) == Counter(atoms.symbols)
    distances = (np.sort(each.get_all_distances(mic=True).ravel()) for each in (found, atoms))
    np.testing.assert_allclose(*distances, atol=0.01)


@pytest.mark.parametrize(
    ("name", "kind", "moment"),
    [
        ("a.xyz", "extxyz", 4),
        ("a.extxyz", "extxyz", 4),
        ("geometry.in", "aims", 4),
        ("geometry.in.next_step", "aims", 4),
        ("scf.in", "espresso-in", 0),
        ("a.cell", "castep-cell", 4),
        ("postgres@1.traj", "traj", 4),
        ("a.json", "json", 4),
        ("a.db", "db", 4),
        ("a.xsf", "xsf", 0),
        ("a.res", "res", 0),
        ("a.pdb", "proteindatabank", 0),
        ("a.gen", "gen", 0),
        ("a.lmp", "lammps-data", 0),
        ("XDATCAR", "vasp-xdatcar", 0),
    ],
)
def test_what_ase_writes(tmp_path, ferrite, name, kind, moment):
    options = {
        "espresso-in": {"pseudopotentials": dict.fromkeys(ferrite.symbols, "a.upf")},
        "castep-cell": {"magnetic_moments": "initial"},
        "lammps-data": {"masses": True},
    }
    write(file := tmp_path / name.replace("postgres@", "a"), ferrite, kind, **options.get(kind, {}))
    found = read_structure(file.rename(tmp_path / name))
    assert_is_alike(found, ferrite)
    moments = found.get_initial_magnetic_moments()
    assert sorted(moments[found.symbols == "Fe"]) == [-moment] * 2 + [moment] * 2
    assert is_file_name(name)


@pytest.mark.parametrize("name", ["a.json", "a.json.gz", "a.yaml", "a.cssr", "atom.config"])
def test_what_pymatgen_writes(tmp_path, ferrite, name):
    to_pymatgen(ferrite).to(str(tmp_path / name))
    assert_is_alike(read_structure(tmp_path / name), ferrite)


def test_a_text_file_as_windows_saves_it_keeps_its_fixed_atoms(tmp_path, ferrite):
    (held := ferrite.copy()).set_constraint(FixAtoms([2]))
    write(plain := tmp_path / "a.xyz", held)
    text = plain.read_text().replace("\n", "\r\n").encode("utf-16")
    (file := tmp_path / "A.XYZ.gz").write_bytes(gzip.compress(text))
    assert fixed_atoms(read_structure(file)) == [2]


def test_a_runs_output_gives_its_last_cell_and_moments(data):
    folder = data / "vasp" / "FeO_U_relax"
    for name in ("OUTCAR.gz", "vasprun.xml.gz"):
        assert_is_alike(read_structure(folder / name), read_structure(folder / "CONTCAR"))
    assert np.abs(read_structure(folder / "OUTCAR.gz").get_initial_magnetic_moments()).max() > 3


def test_a_document_is_data_and_nothing_in_a_file_is_run(tmp_path, monkeypatch):
    saved(tmp_path, "class Named: ...", "named_by_a_file.py")
    monkeypatch.syspath_prepend(tmp_path)
    named = {"@module": "named_by_a_file", "@class": "Named"}
    structure = read_pymatgen(saved(tmp_path, layered(apex=0.5))).as_dict() | named
    structure["sites"][0]["properties"] = {"note": named, "magmom": named | {"moment": [0, 0, -2]}}
    file = saved(tmp_path, json.dumps({"output": {"structure": structure}} | named), "task.json")
    host = Host.read(file)
    assert host.composition.formula == "Ba0.5Pr0.5CoO2.75"
    assert host.parent.sites.get_initial_magnetic_moments().min() == -2
    for name in ("a.pkl", "a.traj"):
        (tmp_path / name).write_bytes(b"PickleTrajectorycnamed_by_a_file\nNamed\n" + pickle.STOP)
        with pytest.raises(InputError):
            read_structure(tmp_path / name)
    assert "named_by_a_file" not in sys.modules


FRAME = '1\nLattice="4 0 0 0 4 0 0 0 4"\n{} 0 0 0\n'
DUMP = "ITEM: TIMESTEP\n0\nITEM: NUMBER OF ATOMS\n1\nITEM: ATOMS id type x y z\n1 1 0 0 0\n"


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.xyz", "1\nwater\nO 0 0 0\n", "cell is missing"),
        ("a.xyz", FRAME.format("Fe") + FRAME.format("Ni"), "several structures"),
        ("a.res", "TITL a\nCELL 1 4 4 4 90 90 90\nLATT 1\nSYMM -X,Y,Z\n", "relies on symmetry"),
        ("a.pdb", f"CRYST1{'4.000':>9}{'4.000':>9}{'4.000':>9}{'  90.00' * 3} P m -3 m\n", "symm"),
        ("a.dump", DUMP, "which elements"),
        ("scf.in", "&system\n ibrav = 2\n/\n", "ibrav"),
        ("a.json", '{"formula": "SrTiO3"}', "no structure"),
        ("notes.txt", "Some words.\n", "no format that is known"),
    ],
)
def test_what_a_reader_would_get_wrong_is_refused(tmp_path, name, text, cause):
    with pytest.raises(InputError, match=cause):
        read_structure(saved(tmp_path, text, name))


def test_whole_atoms_that_ase_put_on_partly_filled_sites_are_refused(tmp_path):
    atoms = read(saved(tmp_path, layered(apex=0.5)))
    write(tmp_path / "a.xyz", atoms)
    for attempt in (lambda: checked(atoms), lambda: read_structure(tmp_path / "a.xyz")):
        with pytest.raises(InputError, match="partly occupied"):
            attempt()
    assert len(checked(Atoms(atoms.symbols, atoms.positions, cell=atoms.cell))) == 10
