from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import standin
from ase import Atoms
from ase.build import add_adsorbate, fcc111
from ase.calculators.emt import EMT
from helpers import command, toy_campaign, write_yaml
from pymatgen.io.vasp import Incar, Kpoints, Poscar
from pymatgen.io.vasp.sets import MPRelaxSet, MPStaticSet

import perovflow
from perovflow import InputError
from perovflow.chemistry.formulas import parse_formula
from perovflow.engines.base import Step
from perovflow.engines.choice import load_engine
from perovflow.engines.dipole import upright
from perovflow.engines.gpaw import _Slab
from perovflow.records import Geometry, Start
from perovflow.structures.build import cubic_supercell

pytestmark = pytest.mark.filterwarnings("ignore")
LSCF = "La0.5Sr0.5Co0.5Fe0.5O3"


def written(folder, formula=LSCF, step="", **settings):
    perovflow.inputs(formula, folder, {"name": "vasp", **settings})
    return Incar.from_file(folder / step / "INCAR"), Poscar.from_file(folder / step / "POSCAR")


def table(incar, poscar, tag):
    return {e: value for e, value in zip(poscar.site_symbols, incar[tag], strict=True) if value}


@pytest.mark.parametrize(
    ("step", "stock", "changed"),
    [
        ("", MPRelaxSet, {"EDIFF": 1e-5, "EDIFFG": -0.05, "ISMEAR": 0}),
        ("static", MPStaticSet, {"EDIFF": 1e-5, "IBRION": -1}),
    ],
)
def test_the_default_is_the_materials_projects_with_a_force_limit(tmp_path, step, stock, changed):
    incar, poscar = written(tmp_path, step=step)
    theirs = stock(poscar.structure, force_gamma=True, sort_structure=False)
    assert {t: v for t, v in incar.items() if t != "MAGMOM"} == {
        t: v for t, v in theirs.incar.items() if t != "MAGMOM"
    } | changed
    assert Kpoints.from_file(tmp_path / step / "KPOINTS").kpts == theirs.kpoints.kpts
    assert (tmp_path / step / "POTCAR.spec").read_text().split() == theirs.potcar_symbols


def test_overrides_merge_element_by_element(tmp_path):
    tags = {
        "ldauu": {"co": 4, "Ti": 4.5},
        "MAGMOM": {"Co": "high spin"},
        "lwave": ".TRUE.",
        "EDIFF": "1E-6",
    }
    incar, poscar = written(
        tmp_path, "SrCo0.25Fe0.25Ti0.5O3", incar=tags, kpoints="3x3x2", potcar={"Fe": "Fe"}
    )
    assert table(incar, poscar, "LDAUU") == {"Co": 4, "Fe": 5.3, "Ti": 4.5}
    assert table(incar, poscar, "LDAUL") == {"Co": 2, "Fe": 2, "Ti": 2}
    moments = dict(zip(map(str, poscar.structure.species), incar["MAGMOM"], strict=True))
    assert (moments["Co"], moments["Fe"], incar["LWAVE"], incar["EDIFF"]) == (4, 5, True, 1e-6)
    assert Kpoints.from_file(tmp_path / "KPOINTS").kpts == [(3, 3, 2)]
    assert set((tmp_path / "POTCAR.spec").read_text().split()) == {
        "Sr_sv",
        "Co",
        "Fe",
        "Ti_pv",
        "O",
    }


@pytest.mark.parametrize(("order", "opposed"), [("FM", 0), ("a", 2), ("C-type", 4), ("G", 6)])
@pytest.mark.parametrize("formula", ["LaFeO3", "La0.875Sr0.125FeO3"])
def test_magnetic_orders(tmp_path, formula, order, opposed):
    incar, poscar = written(tmp_path, formula, magnetic_order=order)
    for site, moment in zip(poscar.structure, incar["MAGMOM"], strict=True):
        if site.specie.symbol == "Fe":
            around = [
                n for n in poscar.structure.get_neighbors(site, 4.4) if n.specie.symbol == "Fe"
            ]
            assert (
                len(around) == 6
                and sum(incar["MAGMOM"][n.index] == -moment for n in around) == opposed
            )


@pytest.mark.parametrize(
    ("settings", "scale", "same_results"),
    [
        ({"incar": {"NCORE": 8, "NSW": 200}, "command": "srun vasp_std"}, "mp", True),
        ({"incar": {"GGA": "Pe", "ENCUT": 520, "LDAUU": {"Fe": 5.3}}}, "mp", True),
        ({"incar": {"ALGO": "Normal", "AMIX": 0.1, "IBRION": 1}}, "mp", True),
        (
            {"incar": {"EDIFFG": -0.02, "ISMEAR": 1}, "kpoints": 200, "magnetic_order": "G"},
            "mp",
            False,
        ),
        ({"functional": "PBEsol"}, "own", False),
        ({"functional": "r2SCAN"}, "own", False),
        ({"incar": {"ENCUT": 600}}, "own", False),
        ({"incar": {"LDAUU": {"Co": 4}}}, "own", False),
        ({"incar": {"LDAUU": {"Ti": 4}}}, "own", False),
        ({"incar": {"LDAUL": {"Fe": -1}}}, "own", False),
        ({"incar": {"LDAU": False}}, "own", False),
        ({"incar": {"LASPH": False}}, "own", False),
        ({"incar": {"IVDW": 12}}, "own", False),
        ({"incar": {"ISPIN": 1}}, "own", False),
        ({"incar": {"PREC": "Low"}}, "own", False),
        ({"potcar": {"Fe": "Fe"}}, "own", False),
        ({"potcar_release": "PBE.54"}, "own", False),
    ],
)
def test_only_the_materials_projects_settings_get_its_corrections(settings, scale, same_results):
    engine = load_engine({"name": "vasp", **settings})
    assert (engine.scale, engine.setup == load_engine("vasp").setup) == (scale, same_results)
    assert load_engine(engine.settings) == engine


@pytest.mark.parametrize("settings", [{"functional": "r2scan"}, {"incar": {"LHFCALC": True}}])
def test_other_functionals_get_neither_the_gga_u_nor_its_solver(tmp_path, settings):
    incar, _ = written(tmp_path, **settings)
    assert not incar.get("LDAU") and incar["ALGO"] == "Normal"


@pytest.mark.parametrize("settings", [{"functional": "r2scan"}, {"incar": {"METAGGA": "SCAN"}}])
def test_a_meta_gga_gets_potcars_with_the_kinetic_energy_density(tmp_path, settings):
    assert load_engine({"name": "vasp", **settings}).basis("Fe") == "Fe_pv 02Aug2007"
    with pytest.raises(InputError, match=r"kinetic energy density, and .*Fe_pv"):
        written(tmp_path, potcar_release="PBE", **settings)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"incar": {"ENCUTT": 600}}, "Did you mean 'ENCUT'"),
        ({"incar": {"LDAUU": [0, 4, 0]}}, "a value for each element"),
        ({"incar": {"MAGMOM": {"Xx": 1}}}, "not an element"),
        ({"incar": {"EDIFFG": 0.01}}, "a limit on forces"),
        ({"incar": {"NSW": 0}}, "at least 2"),
        ({"incar": {"NELECT": 100}}, "charged"),
        ({"incar": {"LASPH": "maybe"}}, "TRUE"),
        ({"incar": {"SYSTEM": "x; ENCUT = 200"}}, "one plain value"),
        ({"potcar": {"Fe": "Co"}}, "name one for Fe"),
        ({"kpoints": 4}, "write 4x4x4"),
        ({"kpoints": "1 1 1"}, "too few"),
        ({"incar": {"ISIF": 7}}, "move the ions"),
        ({"command": "srun 'vasp_std"}, "No closing quotation"),
        ({"kpoints": [4, 4]}, "kpoints"),
    ],
)
def test_bad_settings_name_their_cause(tmp_path, settings, cause):
    with pytest.raises(InputError, match=cause):
        written(tmp_path, **settings)
    assert list(tmp_path.iterdir()) == []


def test_inputs_from_the_command_line_use_potcars_where_there_are_some(tmp_path, vasp):
    arguments = [
        "inputs",
        "SrTiO3",
        "-o",
        tmp_path / "in",
        "--engine",
        write_yaml(tmp_path / "c.yaml", toy_campaign(engine=vasp)),
    ]
    assert command(*arguments).returncode == 0
    assert (tmp_path / "in" / "POTCAR").read_text().count("TITEL") == 3
    assert "exists already" in command(*arguments).stderr


def test_check_finds_what_is_missing_before_anything_is_queued(tmp_path, vasp):
    newer = standin.install(tmp_path, "PBE_54")
    with_w = {"host": "SrTiO3", "sites": {"B": {"dopants": "W"}}}
    for changes, engine, cause in [
        ({}, vasp | {"command": "env vasp_missing"}, "vasp_missing is not found"),
        ({}, vasp | {"potcar_dir": str(tmp_path)}, "has no POTCAR Ca_sv, Co, Fe_pv"),
        ({}, newer, "Fe_pv 02Aug2007 for Fe_pv 06Sep2000"),
        ({}, vasp | {"prerelax": {"model": "sevennet"}}, "Did you mean 'sevennet-0'"),
        (with_w, newer | {"potcar_release": "PBE_54", "potcar": {"W": "W_pv"}}, "no POTCAR W_pv"),
        ({"host": "RaTiO3"}, vasp, "no POTCAR Ra"),
        (
            {"sites": {}, "cell": {"atoms": 5}},
            vasp | {"magnetic_order": "G"},
            "G-type order does not fit",
        ),
    ]:
        with pytest.raises(InputError, match=cause):
            perovflow.check(toy_campaign(engine=engine, **changes))
    assert perovflow.check(toy_campaign(engine=vasp)).references == []
    own = perovflow.check(toy_campaign(engine=newer | {"potcar_release": "PBE_54"}))
    assert own.references == ["Ca", "Co", "Fe", "La", "Mn", "O", "Sr"]


@pytest.mark.parametrize(
    ("own", "settings", "largest"),
    [
        (1.5, {}, 1.5),
        (0, {}, 3),
        (1.5, {"incar": {"MAGMOM": {"Co": "high"}}}, 4),
        (1.5, {"magnetic_order": "G"}, 3),
    ],
)
def test_a_structures_own_moments_give_way_to_the_settings(tmp_path, own, settings, largest):
    atoms = cubic_supercell(parse_formula("LaCoO3"), 4)
    atoms.set_initial_magnetic_moments([own] * 20)
    assert max(written(tmp_path, atoms, **settings)[0]["MAGMOM"]) == largest


def test_a_metal_slab_is_not_taken_for_a_reference_molecule(tmp_path):
    written(tmp_path, fcc111("Pt", (1, 1, 3), vacuum=6), kpoints="9x9x1")
    assert Kpoints.from_file(tmp_path / "KPOINTS").kpts == [(9, 9, 1)]


def askew(slab, axis):
    """The same slab: across the edge of a leaning cell, whose vacuum is along that vector."""
    slab = slab.copy()
    slab.cell[2] += (1.3, 0.7, 0)
    slab.translate(slab.cell[2] / 2)
    slab.wrap()
    slab.set_cell(np.roll(slab.cell.array, axis + 1, axis=0))
    slab.rotate(40, (1, 2, 3), rotate_cell=True)
    return slab


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_a_slabs_dipole_is_corrected_along_its_normal_in_the_middle_of_the_vacuum(tmp_path, axis):
    slab = fcc111("Pt", (2, 2, 2))
    add_adsorbate(slab, "O", 2, "ontop")
    slab.center(vacuum=4, axis=2)
    incar, poscar = written(tmp_path, askew(slab, axis), "static")
    cell = poscar.structure.lattice
    assert np.delete(cell.angles, axis) == pytest.approx(90)
    assert cell.abc[axis] == pytest.approx(slab.cell[2, 2])
    assert poscar.structure.distance_matrix == pytest.approx(
        slab.get_all_distances(mic=True), abs=0.1
    )
    beyond_step = (poscar.structure.frac_coords[:, axis] - incar["DIPOL"][axis] - 0.5) % 1
    below, above = np.array([beyond_step.min(), 1 - beyond_step.max()]) * cell.abc[axis]
    assert below == pytest.approx(above, abs=0.01) and below == pytest.approx(4, abs=0.1)
    wanted = {"LDIPOL": True, "IDIPOL": axis + 1, "EDIFF": 1e-6, "AMIN": 0.01, "NELM": 200}
    assert {tag: incar[tag] for tag in wanted} == wanted
    mesh = Kpoints.from_file(tmp_path / "static" / "KPOINTS").kpts[0]
    assert list(mesh) == np.roll([1, 5, 5], axis).tolist()


@pytest.mark.skipif(not find_spec("gpaw"), reason="GPAW is not installed")
def test_gpaw_gives_a_polar_layer_one_energy_whatever_its_vacuum_and_cell(tmp_path):
    engine = load_engine({"name": "gpaw", "cutoff": 300, "kpoint_density": 0.5, "prerelax": False})
    found = []
    for vacuum in (4.5, 7):
        layer = Atoms("LiH", [(0, 0, 0), (0, 0, 1.75)], cell=(4, 4, 0), pbc=True)
        layer.center(vacuum=vacuum, axis=2)
        layer = askew(layer, 0) if found else layer
        start = engine.admit(Start(geometry=Geometry.of(layer), fixed_cell=True, fixed=[0, 1]))
        outcome = engine.run(Step("relax", start, tmp_path, []))
        assert outcome.state == "done"
        found.append(outcome.energy)
    assert found[0] == pytest.approx(found[1], abs=0.01)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_turning_a_slab_for_gpaw_keeps_its_energy_and_forces(axis):
    (slab := fcc111("Pt", (2, 2, 2), vacuum=6, periodic=True)).rattle(0.1, seed=0)
    atoms = (start := upright(Start(geometry=Geometry.of(askew(slab, axis))))).geometry.atoms()
    turned = _Slab(EMT(), start, axis)
    assert turned.get_forces(atoms) == pytest.approx(EMT().get_forces(atoms), abs=1e-4)
    assert turned.get_potential_energy(atoms) == pytest.approx(
        EMT().get_potential_energy(slab), 1e-4
    )


def test_a_campaign_file_gives_its_own_engine_cell_and_site(tmp_path, vasp):
    (tmp_path / "here").symlink_to(Path(vasp["command"]).parent)
    site = {
        "vasp": {"potcar_dir": "here/potcars", "command": "here/vasp_std", "incar": {"NCORE": 4}}
    }
    write_yaml(tmp_path / "site.yaml", site)
    file = write_yaml(
        tmp_path / "c.yaml",
        {"Host": "SrTiO3", "Engine": "VASP", "cell": {"atoms": 40}, "site": "site.yaml"},
    )
    folder = perovflow.inputs("SrTiO3", tmp_path / "in", file)
    assert Incar.from_file(folder / "INCAR")["NCORE"] == 4 and (folder / "POTCAR").exists()
    assert len(Poscar.from_file(folder / "POSCAR").structure) == 40
    assert perovflow.check(file).campaign.engine.command == str(tmp_path / "here/vasp_std")
