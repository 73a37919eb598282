from collections import Counter
from contextlib import nullcontext

import numpy as np
import pytest
import spglib
from ase import Atoms
from ase.io import write
from hypothesis import given
from hypothesis import strategies as st

from perovflow.chemistry.formulas import parse_formula
from perovflow.errors import InputError
from perovflow.structures.build import b_sites, cubic_supercell, start_from_cell, start_from_formula
from perovflow.structures.cell import Cell
from perovflow.structures.files import read_structure
from perovflow.structures.slabs import fixed_atoms, vacuum_axes
from perovflow.structures.supercell import supercell_matrix
from perovflow.structures.tilts import is_untilted, tilt
from perovflow.structures.topology import Octahedra


def space_group(atoms):
    return spglib.get_spacegroup(
        (atoms.cell, atoms.get_scaled_positions(), atoms.numbers), 1e-3
    ).split()[0]


@pytest.mark.parametrize(
    ("formula", "atoms"),
    [
        ("SrTiO3", 20),
        ("La0.875Sr0.125FeO3", 40),
        ("La2SrMn3O9", 60),
        ("La0.6Sr0.4Co0.2Fe0.8O3", 100),
    ],
)
def test_the_cell_grows_to_hold_the_composition_exactly(formula, atoms):
    perovskite = parse_formula(formula)
    start = start_from_formula(perovskite, Cell().units(perovskite))
    wanted = {e: share * atoms / 5 for e, share in perovskite.a + perovskite.b} | {"O": atoms * 0.6}
    assert Counter(start.symbols) == wanted


@pytest.mark.parametrize(
    ("formula", "cell", "nearest"),
    [
        ("La0.6Sr0.4FeO3", Cell(atoms=40), r"La0\.625Sr0\.375FeO3"),
        ("La0.68Sr0.32FeO3", Cell(), "a cell of 500"),
        ("La0.99Sr0.01FeO3", Cell(), r"a cell of 500 .*La0\.975Sr0\.025FeO3"),
    ],
)
def test_a_fraction_is_never_rounded(formula, cell, nearest):
    with pytest.raises(InputError, match=nearest):
        cell.units(parse_formula(formula))


@given(st.integers(1, 40))
def test_every_start_is_a_perovskite_of_the_right_size(units):
    assert round(np.linalg.det(supercell_matrix(units))) == units
    start = start_from_formula(parse_formula("CaTiO3"), units)
    network = Octahedra.find(start)
    assert network.centres.tolist() == b_sites(units)
    assert is_untilted(network) == bool(units % 2)


@pytest.mark.parametrize(("units", "group"), [(4, "Pnma"), (8, "Pnma"), (2, "R-3c"), (1, "Pm-3m")])
def test_tilts_are_those_that_the_cell_allows(units, group):
    atoms = cubic_supercell(parse_formula("CaTiO3"), units)
    tilt(atoms, Octahedra.find(atoms), t=0.95)
    assert space_group(atoms) == group


@pytest.mark.parametrize("units", [2, 4, 8, 32])
def test_a_double_perovskite_is_rock_salt(units):
    assert space_group(cubic_supercell(parse_formula("Sr2FeMoO6"), units)) == "Fm-3m"


def test_the_same_formula_gives_the_same_start():
    first, second = (
        start_from_formula(parse_formula(f), 8) for f in ("La0.75Sr0.25FeO3", "SrLa3Fe4O12")
    )
    assert first == second


def test_real_perovskites_are_recognised_and_others_are_not(data):
    for name in (
        "BaTiO3_R3m",
        "CaTiO3_COD1000022",
        "LaMnO3_Pnma",
        "Sr2FeMoO6_Fm-3m",
        "BaHfO3_Pm-3m",
    ):
        atoms = read_structure(data / "cif" / f"{name}.cif")
        assert set(atoms.symbols[Octahedra.find(atoms).centres]) <= {"Ti", "Mn", "Fe", "Mo", "Hf"}
        assert not vacuum_axes(atoms)
    slab = read_structure(data / "cif" / "SrTiO3_001_slab.cif")
    assert Octahedra.find(slab) is None and vacuum_axes(slab)


def test_face_sharing_octahedra_are_no_perovskite():
    from ase.spacegroup import crystal

    basis = [(1 / 3, 2 / 3, 3 / 4), (0, 0, 0), (0.146, 0.292, 1 / 4)]
    hexagonal = crystal(
        ["Ba", "Ni", "O"], basis, spacegroup=194, cellpar=[5.63, 5.63, 4.81, 90, 90, 120]
    )
    assert "share edges or faces" in Octahedra.around(hexagonal, np.array([2, 3])).flaw(hexagonal)


def tetragonal(height, titanium, apex, plane):
    places = [(0, 0, 0), (0.5, 0.5, titanium), (0.5, 0.5, apex), (0.5, 0, plane), (0, 0.5, plane)]
    return Atoms("PbTiO3", scaled_positions=places, cell=[3.8, 3.8, height], pbc=True)


def test_a_strongly_polar_cell_is_a_perovskite_until_its_layers_part():
    assert Octahedra.find(tetragonal(4.95, 0.57, 0.215, 0.69)).centres.tolist() == [1]
    parted = tetragonal(6.2, 0.57, 0.29, 0.665)
    assert "lost its octahedron" in Octahedra.around(parted, np.array([1])).flaw(parted)


def test_a_peroxide_pair_is_no_perovskite():
    atoms = cubic_supercell(parse_formula("SrCoO3"), 4)
    other = 8 + np.argsort(atoms.get_distances(8, range(8, 20), mic=True))[1]
    atoms.set_distance(8, other, 1.45, mic=True)
    assert "two oxygens have bonded" in Octahedra.around(atoms, np.array(b_sites(4))).flaw(atoms)


def test_a_users_cell_keeps_its_lattice_and_ordering_but_leaves_the_saddle():
    given_cell = cubic_supercell(parse_formula("CaTi0.5Zr0.5O3"), 8)[
        np.random.default_rng(0).permutation(40)
    ]
    start, _ = start_from_cell(given_cell)
    assert list(start.symbols) == list(given_cell.symbols) and (start.cell == given_cell.cell).all()
    assert not is_untilted(Octahedra.find(start))


@pytest.mark.parametrize("name", ["cell.cif", "CELL.CIF", "POSCAR", "cell.vasp"])
def test_structure_files_as_windows_saves_them(tmp_path, name):
    atoms = start_from_formula(parse_formula("SrTiO3"), 4)
    write(file := tmp_path / name, atoms, format="cif" if "cif" in name.lower() else "vasp")
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    read = read_structure(file)
    assert Counter(read.symbols) == Counter(atoms.symbols)
    assert read.get_volume() == pytest.approx(atoms.get_volume(), rel=1e-4)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        (
            "x\n1\n4 0 0\n0 4 0\n0 0 4\n1 1\nDirect\n0 0 0\n.5 .5 .5\n",
            "does not name its elements",
        ),
        ("x\n1\n4 0 0\n0 4 0\n0 0 4\nMg O\n1 1\nDirect\n0 0 0\n0 0 .01\n", "apart"),
        ("x\n1\n.4 0 0\n0 .4 0\n0 0 .4\nMg O\n1 1\nDirect\n0 0 0\n.5 .5 .5\n", "ångström"),
    ],
)
def test_a_bad_structure_file_names_its_cause(tmp_path, text, cause):
    (file := tmp_path / "POSCAR").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_structure(file)


def test_an_ordered_cell_is_not_made_of_partial_occupancies(data):
    with pytest.raises(InputError, match="partial occupancies"):
        read_structure(data / "cif" / "PZT-PbZr05Ti05O3.cif")


def test_a_cif_that_would_parse_as_something_else_is_refused(data, tmp_path):
    text = (data / "cif" / "LaMnO3_Pnma.cif").read_text()
    cut = "\n".join(text.splitlines()[:-3])
    for content, cause in (
        (cut, "do not make up its formula"),
        (text + text.replace("data_", "data_x"), "2 structures"),
    ):
        (file := tmp_path / "cell.cif").write_text(content)
        with pytest.raises(InputError, match=cause):
            read_structure(file)


@pytest.mark.parametrize(("flags", "fixed"), [("T T T", []), ("F F F", [1]), ("T T F", None)])
def test_fixed_atoms_are_not_silently_freed(tmp_path, flags, fixed):
    head = "x\n1\n4 0 0\n0 4 0\n0 0 4\nMg O\n1 1\nSelective dynamics\nDirect\n"
    (file := tmp_path / "POSCAR").write_text(f"{head}0 0 0 T T T\n.5 .5 .5 {flags}\n")
    with pytest.raises(InputError, match="selective dynamics") if fixed is None else nullcontext():
        assert fixed_atoms(read_structure(file)) == fixed
