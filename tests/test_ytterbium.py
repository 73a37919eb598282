"""Yb is trivalent in oxides, though the potential has only met the divalent ion."""

import pandas as pd
import pytest
from helpers import command, toy_campaign

import perovflow

BZCYYB = "BaZr0.125Ce0.625Y0.125Yb0.125O2.875"


def test_a_compound_of_the_trivalent_ion_lies_between_its_neighbours_and_says_so():
    table = perovflow.relax(["TmAlO3", "YbAlO3", "LuAlO3"], workers=1)
    # As Yb2+ it would lie about 0.8 eV/atom higher.
    assert table.e_form[1] == pytest.approx(table.e_form[[0, 2]].mean(), abs=0.003)
    assert ["Tm and Lu" in note for note in table.note] == [False, True, False]


def test_the_proton_conductor_does_not_decompose_to_the_monoxide_in_air():
    table = pd.DataFrame({"formula": [BZCYYB], "e_form": [-3.1]})
    products = perovflow.hull(table, temperature=873).decomposes_to[0]
    assert "Yb" in products and "YbO " not in products + " "


def test_a_compound_of_the_divalent_ion_gets_no_number():
    done = command("relax", "YbTaO3", "YbZrO3", "--workers", 1)
    assert done.returncode == 1 and "its charges need Yb2+" in done.stdout


def test_an_element_that_the_phases_lack_stops_only_its_own_compounds(tmp_path, caplog):
    rows = {"La2O3": -0.1, "SrO": -0.1, "Fe2O3": -0.1, "La2FeO4": -0.11, "Sr2FeO4": -0.11}
    phases = pd.DataFrame(rows.items(), columns=["formula", "e_form"]).assign(corrections="MP2020")
    phases.to_csv(file := tmp_path / "phases.csv")
    sites = {"A": {"dopants": "Sr Yb", "fractions": [0, 0.5]}}
    campaign = toy_campaign(sites=sites, objective="e_above_hull", competing_phases=str(file))
    table = perovflow.run(campaign, tmp_path / "c", workers=1)
    assert set(table.formula) == {"LaFeO3", "La0.5Sr0.5FeO3"} and table.e_above_hull.notna().all()
    assert "no phase with Yb" in caplog.text
    mine = pd.DataFrame({"formula": ["YbFeO3", "LaFeO3"], "e_form": -2.0})
    heights = perovflow.hull(mine, file)
    assert heights.e_above_hull.isna().tolist() == [True, False] and "Yb" in heights.cause[0]
