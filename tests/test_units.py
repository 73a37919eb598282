"""Energies in a table mean the same to every command that reads them."""

import pandas as pd
import pytest
from helpers import toy_campaign

import perovflow
from perovflow import InputError, PerovflowError
from perovflow.learning.dataset import source_dataset

KNOWN = {"SrTiO3": -3.55, "BaTiO3": -3.49, "CaTiO3": -3.56, "SrZrO3": -3.62, "BaZrO3": -3.64}
MINE = pd.DataFrame({"formula": list(KNOWN), "e_form": list(KNOWN.values())})
OTHERS, ENERGIES, ATOMS = ["LaFeO3", "LaCoO3", "Sr2FeMoO6"], [-2.82, -2.58, -2.53], [5, 5, 10]
KJ = 96.48533  # in one eV for each particle


def source(heading, factors):
    return pd.DataFrame({"formula": OTHERS, heading: pd.Series(ENERGIES) * factors})


@pytest.mark.parametrize(
    ("heading", "factors"),
    [
        ("e_form (meV/atom)", 1000),
        ("e_form (kJ/mol atom)", KJ),
        ("e_form (kJ/mol)", [KJ * n for n in ATOMS]),
        ("e_form (kJ mol-1)", [KJ * n for n in ATOMS]),
        ("e_form (kJ/mol f.u.)", [KJ * n for n in ATOMS]),
        ("e_form (eV/f.u.)", ATOMS),
        ("e_form (eV per ABO3)", 5),
    ],
)
def test_a_source_and_a_hull_read_each_unit_alike(heading, factors):
    rows = source_dataset(table := source(heading, factors), "e_form").in_units_of("e_form")
    assert sorted(rows.target) == pytest.approx(sorted(ENERGIES), abs=1e-4)
    assert list(perovflow.hull(table).e_form) == pytest.approx(ENERGIES, abs=1e-4)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (source("e_form", 1000), "is no formation energy"),
        (source("e_form", ATOMS), "is no formation energy"),
        (source("e_form (kJ/mol)", KJ), "mole of atoms or of formula units"),
    ],
)
def test_a_source_in_a_doubtful_unit_is_refused_as_hull_refuses_it(table, cause, tmp_path):
    table.to_csv(file := tmp_path / "source.csv", index=False)
    for use in (
        lambda: perovflow.hull(file),
        lambda: perovflow.train(MINE, "e_form", [file]),
        lambda: perovflow.replay(MINE, "e_form", 2, 1, sources=[file]),
        lambda: perovflow.import_runs(file, tmp_path / "imported"),
        lambda: perovflow.check(toy_campaign(picks={"sources": [file]})),
    ):
        with pytest.raises(InputError, match=cause):
            use()


@pytest.mark.parametrize(
    ("name", "values"), [("e_hull", [0, 40, 120]), ("e_vac", [900, 2100, 3e3])]
)
def test_other_energies_in_unmarked_mev_are_refused(name, values):
    with pytest.raises(InputError, match="Give their unit"):
        source_dataset(pd.DataFrame({"formula": OTHERS, name: values}), name)


def entry(composition, energy, run="GGA", **adjustments):
    names = {
        "oxide": "MaterialsProject2020Compatibility",
        "mixed": "MaterialsProjectDFTMixingScheme",
    }
    made = [{"value": value, "cls": {"@class": names[key]}} for key, value in adjustments.items()]
    return {
        "composition": composition,
        "energy": energy,
        "correction": sum(adjustments.values()),
        "energy_adjustments": made,
        "parameters": {"run_type": run},
    }


ELEMENTS = [entry({"Sr": 1}, -1.69), entry({"Ti": 1}, -7.9), entry({"O": 2}, -9.9)]
STRONTIA, RUTILE = ({"Sr": 1, "O": 1}, -12.1), ({"Ti": 1, "O": 2}, -26.9)


@pytest.mark.parametrize(
    ("compounds", "cause"),
    [
        ([entry(*STRONTIA, oxide=-0.7), entry(*RUTILE, oxide=-1.4, mixed=-4)], r"5 \(TiO2\)"),
        ([entry(*STRONTIA, mixed=-1), entry(*RUTILE, mixed=-4)], "both functionals"),
        ([entry(*STRONTIA), entry(*RUTILE, oxide=-1.4), entry(*RUTILE, "R2SCAN", mixed=9)], "none"),
    ],
)
def test_a_mixing_adjustment_turns_no_check_off(compounds, cause):
    with pytest.raises(PerovflowError, match=cause):
        perovflow.hull(MINE[:1], ELEMENTS + compounds)


def test_entries_that_were_mixed_as_a_whole_are_taken():
    mixed = [entry(*STRONTIA, oxide=-0.7), entry(RUTILE[0], -35.0, "R2SCAN", mixed=6.7)]
    assert perovflow.hull(MINE[:1], ELEMENTS + mixed).decomposes_to[0] == "0.6 TiO2 + 0.4 SrO"
