import gzip
import json

import pytest
from ase import Atoms
from toy import Toy, binding

import perovflow
from perovflow.chemistry.formulas import parse_formula
from perovflow.errors import SchemeError
from perovflow.stores.database import Database
from perovflow.structures.build import cubic_supercell
from perovflow.structures.files import to_pymatgen
from perovflow.thermo.corrections import mp2020_correction
from perovflow.thermo.formation import formation_energy
from perovflow.thermo.references import reference_start, shipped_energy


def test_oxide_and_hubbard_corrections():
    atoms = cubic_supercell(parse_formula("La0.5Sr0.5Co0.5Fe0.5O3"), 4)
    assert mp2020_correction(atoms) == pytest.approx(12 * -0.687 + 2 * -1.638 + 2 * -2.256)


def test_elements_and_alloys_are_not_corrected():
    assert mp2020_correction(reference_start("O").geometry.atoms()) == 0
    assert (
        mp2020_correction(Atoms("FeNi", [(0, 0, 0), (1.4, 1.4, 1.4)], cell=[2.8] * 3, pbc=True))
        == 0
    )


def test_materials_project_entries_get_their_corrections_back(data):
    entries = json.loads(gzip.decompress((data / "mp_entries_Ba-Ti-O.json.gz").read_bytes()))
    assert len(entries) == 241
    for entry in entries:
        sites, cell = entry["structure"]["sites"], entry["structure"]["lattice"]["matrix"]
        symbols = [site["species"][0]["element"] for site in sites]
        atoms = Atoms(symbols, [site["xyz"] for site in sites], cell=cell, pbc=True)
        assert mp2020_correction(atoms) == pytest.approx(entry["correction"], abs=1e-9)


def test_other_anions_are_corrected_at_any_cell_size_and_cations_are_not():
    atoms = cubic_supercell(parse_formula("SrTiO3"), 8)
    atoms.symbols[[8, -1]] = ["Sb", "N"]
    assert mp2020_correction(atoms) == pytest.approx(23 * -0.687 - 0.361)


def test_one_short_bond_relabels_two_oxygens_only():
    atoms = cubic_supercell(parse_formula("SrTiO3"), 8)
    atoms.positions[-1] = atoms.positions[-2] + (1.5, 0, 0)
    assert mp2020_correction(atoms) == pytest.approx(22 * -0.687 + 2 * -0.465)


def test_shipped_references_are_the_materials_projects(data):
    entries = json.loads(gzip.decompress((data / "mp_entries_elements.json.gz").read_bytes()))
    checked = 0
    for entry in entries.values() if isinstance(entries, dict) else entries:
        ((symbol, count),) = entry["composition"].items()
        assert reference_start(symbol).geometry.counts.keys() == {symbol}
        if (shipped := shipped_energy(symbol, "mp")) is not None:
            assert shipped == pytest.approx(entry["energy"] / count, abs=2e-3)
            checked += 1
    assert checked >= 84 and shipped_energy("Fe", "own") is None


def test_energies_that_are_corrected_already_are_not_corrected_again():
    found = {}
    for scale in ("mp", "mp2020"):
        perovflow.register_calculator(f"toy-{scale}", Toy, scale)
        found[scale] = perovflow.relax("LaFeO3", {"model": f"toy-{scale}"}).e_form[0]
    assert found["mp"] - found["mp2020"] == pytest.approx((3 * -0.687 - 2.256) / 5)


def test_charges_on_species_do_not_cost_the_oxide_correction():
    perovflow.register_calculator("toy-mp", Toy, "mp")
    plain = to_pymatgen(cubic_supercell(parse_formula("LaFeO3"), 4))
    charged = plain.copy().add_oxidation_state_by_element({"La": 3, "Fe": 3, "O": -2})
    table = perovflow.relax(["LaFeO3", plain, charged], {"model": "toy-mp"})
    assert table.e_form.tolist() == pytest.approx([table.e_form[0]] * 3)


def test_a_scheme_of_its_own_uses_its_own_references_and_no_others(tmp_path):
    for shift in (0, 7):
        engine = {"model": "toy-own", "options": {"shift": shift}}
        row = perovflow.relax("SrTiO3", engine, directory=tmp_path).iloc[0]
        assert row.e_form == pytest.approx(binding(["Sr", "Ti", "O", "O", "O"]) / 5)
    with Database(tmp_path) as database:
        compound, references = database.find(kind="relaxation")[0], database.find(kind="reference")
    assert len(references) == 6
    with pytest.raises(SchemeError, match="O, Sr, Ti not computed in this scheme"):
        formation_energy(compound, [c for c in references if c.scheme != compound.scheme])
