"""A height, a rank or a verdict is never older than its energies, and names its true unit."""

import re

import pandas as pd
import pytest
from helpers import command, toy_campaign, write_yaml

import perovflow
from perovflow.thermo.stability import RESOLUTION

MIXED = "La0.5Sr0.5FeO3"
FAR_ABOVE = {"La2O3": -0.1, "SrO": -0.1, "Fe2O3": -0.1, "La2FeO4": -0.11, "Sr2FeO4": -0.11}


def phases_file(folder, **more):
    table = pd.DataFrame((FAR_ABOVE | more).items(), columns=["formula", "e_form"])
    table.assign(corrections="MP2020").to_csv(file := folder / "phases.csv")
    return str(file)


def by_toy(formula):
    return perovflow.relax(formula, {"model": "toy"}, workers=1).e_form[0]


def test_a_failed_competing_phase_leaves_no_height_until_it_is_mended(tmp_path, monkeypatch):
    campaign = toy_campaign(sites={}, engine={"model": "toy-own"}, objective="e_above_hull")
    right = perovflow.run(campaign, tmp_path / "whole", workers=1).e_above_hull[0]
    phases = perovflow.export(tmp_path / "whole").query("kind == 'phase' and atoms != 20")
    with monkeypatch.context() as patch:
        patch.setenv("TOY_RAISE", str(phases.atoms.max()))
        table = perovflow.run(campaign, tmp_path / "c", workers=1)
    assert table.e_above_hull.isna().all() and re.search("phase .* has failed", table.cause[0])
    perovflow.retry(tmp_path / "c")
    assert perovflow.run(campaign, tmp_path / "c").e_above_hull[0] == pytest.approx(right)


def test_later_results_move_a_verdict_and_the_best(tmp_path, caplog):
    caplog.set_level("INFO", "perovflow")
    common = toy_campaign(objective="e_above_hull", competing_phases=phases_file(tmp_path))
    del common["sites"], common["host"]
    perovflow.run(common | {"formulas": [MIXED], "verify": 1}, folder := tmp_path / "c")
    (before,) = perovflow.status(folder).verdicts
    table = perovflow.run(common | {"formulas": [MIXED, "LaFeO3", "SrFeO3"]}, folder, workers=1)
    (after,) = perovflow.status(folder).verdicts
    mixing = by_toy(MIXED) - (by_toy("LaFeO3") + by_toy("SrFeO3")) / 2
    assert "LaFeO3" not in before["evidence"][0]
    assert f"{-1000 * mixing:.0f} meV/atom below 0.5 " in after["evidence"][0]
    assert table.set_index("formula").e_above_hull[MIXED] == pytest.approx(mixing)
    last = [line for line in caplog.messages if "| best" in line][-1]
    assert f"best {table.formula[0]} {table.e_above_hull[0]:.3f}" in last


@pytest.mark.parametrize(("above", "verdict"), [(0.03, "metastable"), (0.06, "unstable")])
def test_heights_in_a_gas_are_named_for_each_cation_and_judged_for_each_atom(
    tmp_path, above, verdict
):
    file = phases_file(tmp_path, LaFeO3=by_toy("LaFeO3") - above)
    goal = {"objective": "e_above_hull", "conditions": {"temperature": 300}, "verify": 1}
    campaign = toy_campaign(sites={}, competing_phases=file, **goal)
    done = command("run", write_yaml(tmp_path / "c" / "campaign.yaml", campaign))
    row = perovflow.export(tmp_path / "c").query("kind == 'candidate'").iloc[0]
    assert row.e_above_hull == pytest.approx(2.5 * above, abs=1e-6)
    assert (row.e_above_hull_unit, row.verdict) == ("eV/cation", verdict)
    assert "e_above_hull in eV/cation" in done.stdout
    assert f"{2500 * above:.0f} meV/cation above LaFeO3" in done.stdout
    assert "eV/cation" in command("status", tmp_path / "c").stdout
    assert "eV/cation" in perovflow.report(tmp_path / "c").read_text("utf-8")


def test_a_compound_a_hair_above_itself_keeps_its_window_of_pressures():
    references = pd.DataFrame(
        {"formula": ["LaCoO3", "La2O3", "CoO", "La2CoO4"], "e_form": [-2.6, -3.87, -1.3, -2.85]}
    )
    e_form = [-2.6, -2.6 + 1e-4, -2.6 + 2 * RESOLUTION]
    mine = pd.DataFrame({"formula": "LaCoO3", "e_form": e_form})
    lowest = perovflow.hull(mine, references, temperature=1073).log10_po2_min
    assert lowest[1] == pytest.approx(lowest[0], abs=0.05) and pd.isna(lowest[2])


def test_the_words_for_an_incomplete_hull_point_the_right_way(tmp_path):
    perovflow.run(toy_campaign(host="LaAlO3", sites={}, verify=1), tmp_path)
    evidence = " ".join(perovflow.status(tmp_path).verdicts[0]["evidence"])
    assert "may be less stable than that" in evidence and "lower bound" not in evidence


def test_a_potentials_search_is_never_given_a_height_on_the_hull_of_dft(tmp_path, vasp, caplog):
    caplog.set_level("INFO", "perovflow")
    file = phases_file(tmp_path, Al2O3=-0.1, LaAl11O18=-0.11)
    goal = {"objective": "e_above_hull", "competing_phases": file, "verify": 1}
    perovflow.run(toy_campaign(host="LaAlO3", sites={}, engine=vasp, **goal), tmp_path / "c")
    table = perovflow.export(tmp_path / "c").query("origin == 'potential'")
    assert len(table) and table.e_above_hull.isna().all()
    assert not [line for line in caplog.messages if ", search" in line and "e_above_hull" in line]
