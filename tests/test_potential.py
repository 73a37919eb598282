import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk
from ase.calculators.emt import EMT
from ase.filters import FrechetCellFilter
from ase.io import write
from ase.optimize import BFGS
from formation import errors
from helpers import command

import perovflow
from perovflow.chemistry.formulas import parse_formula
from perovflow.engines import sevennet
from perovflow.engines.optimizer import relax
from perovflow.engines.potential import Potential
from perovflow.structures.build import cubic_supercell, start_from_formula


def answers(atoms, calculator):
    atoms = atoms.copy()
    atoms.calc = calculator
    return np.hstack(
        [atoms.get_potential_energy() / len(atoms), atoms.get_forces().ravel(), atoms.get_stress()]
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("ours", "stock"), [("sevennet-0", "7net-0"), ("sevennet-l3i5", "7net-l3i5")]
)
def test_the_quick_calculator_equals_the_stock_one(ours, stock):
    from sevenn.calculator import SevenNetCalculator

    theirs = SevenNetCalculator(stock, device="cpu")
    doped = start_from_formula(parse_formula("La2SrCoFe2O9"), 12)
    molecule = Atoms("O2", [(0, 0, 0), (0.3, 0.2, 1.2)], cell=[12] * 3, pbc=True)
    for atoms in (doped, molecule, bulk("Fe")):
        assert answers(atoms, sevennet.SevenNet(ours)) == pytest.approx(
            answers(atoms, theirs), abs=1e-4
        )


def test_large_cells_recompute_messages_to_the_same_result(monkeypatch):
    atoms = start_from_formula(parse_formula("SrTiO3"), 12)
    kept = answers(atoms, sevennet.SevenNet())
    monkeypatch.setattr(sevennet, "KEEP_MESSAGES_UP_TO", 10)
    assert answers(atoms, sevennet.SevenNet()) == pytest.approx(kept, abs=1e-5)


def test_the_untrained_elements_are_those_that_the_weights_lack():
    from ase.data import chemical_symbols

    trained = sevennet.load_network("sevennet-0").species
    for number in range(1, 104):
        assert bool(Potential().problems([chemical_symbols[number]])) == (number not in trained)


@pytest.mark.parametrize("seed", range(4))
def test_the_optimiser_meets_ases_criterion_at_ases_minimum(seed):
    atoms = bulk("Cu", cubic=True) * (2, 1, 1)
    atoms.symbols[:3] = "Au"
    atoms.rattle(0.1, seed=seed)
    strain = np.random.default_rng(seed).normal(scale=0.03, size=(3, 3))
    atoms.set_cell(atoms.cell @ (np.eye(3) + strain), scale_atoms=True)
    other = atoms.copy()
    atoms.calc, other.calc = EMT(), EMT()
    result = relax(atoms, fmax=0.005, max_steps=200, relax_cell=True, tolerance=1e-4)
    BFGS(FrechetCellFilter(other), logfile=None).run(0.005)
    assert result.converged and result.energy == atoms.get_potential_energy()
    assert np.linalg.norm(FrechetCellFilter(atoms).get_forces(), axis=1).max() <= 0.005
    assert result.energy == pytest.approx(other.get_potential_energy(), abs=1e-3)


def test_ten_formation_energies_from_the_formula_alone():
    assert errors("sevennet-0").abs().mean(skipna=False) < 0.015


def test_no_start_stays_on_the_cubic_saddle():
    cubic = cubic_supercell(parse_formula("CaHfO3"), 4)
    table = perovflow.relax(["CaHfO3", cubic], workers=1)
    cubic.calc = sevennet.SevenNet()
    saddle = relax(cubic, 0.05, 50, relax_cell=True, tolerance=1e-4).energy / 20
    assert (saddle - table.energy_per_atom > 0.14).all()
    assert table.energy_per_atom[0] == pytest.approx(table.energy_per_atom[1], abs=1e-3)


def test_an_unconverged_cell_has_no_energy_and_goes_on_from_where_it_was(tmp_path):
    engine = {"max_steps": 5, "fmax": 0.01}
    tries = [perovflow.relax("LaMnO3", engine, directory=tmp_path).iloc[0] for _ in range(12)]
    assert tries[0].state == "unconverged" and "over 0.01" in tries[0].cause
    assert np.isnan([tries[0].energy_per_atom, tries[0].e_form]).all()
    assert tries[-1].state == "done"


def test_a_cell_that_collapses_is_recorded_as_no_perovskite():
    row = perovflow.relax("(Mg)(Cs)O3").iloc[0]
    assert row.state == "not_perovskite" and np.isnan(row.e_form)


def test_an_element_without_a_shipped_reference_gets_one_computed(tmp_path):
    row = perovflow.relax("BiFeO3", directory=tmp_path).iloc[0]
    references = perovflow.show(tmp_path, "BiFeO3").formation.references
    assert (
        references["Bi"][0] == pytest.approx(-3.837, abs=0.03)
        and references["Bi"][1] != references["Fe"][1]
    )
    # The Materials Project's R3c cell, which the potential itself puts 0.05 eV/atom higher.
    assert row.e_form == pytest.approx(-1.683, abs=0.07)


def test_relax_from_the_command_line(tmp_path):
    import pandas as pd

    write(file := tmp_path / "cubic.cif", cubic_supercell(parse_formula("BaZrO3"), 1))
    done = command("relax", "Sr2FeMoO6", file, "-o", tmp_path / "out.csv")
    table = pd.read_csv(tmp_path / "out.csv")
    assert done.returncode == 0 and done.stdout == ""
    assert list(table.columns[:4]) == ["formula", "energy_per_atom", "e_form", "engine"]
    assert table[["formula", "atoms"]].values.tolist() == [["Sr2FeMoO6", 20], ["BaZrO3", 5]]
    assert table.e_form.tolist() == pytest.approx([-2.533, -3.639], abs=0.03)
    assert set(table.engine) == {"potential:sevennet-0"}
