"""Campaigns that aim at the hull, and their verification."""

import pandas as pd
import pytest
from ase.io import read
from helpers import command, finished_steps, toy_campaign, write_yaml
from pymatgen.io.vasp import Incar

import perovflow
from perovflow import PerovflowError
from perovflow.chemistry.formulas import parse_formula
from perovflow.engines.phonons import softest_mode
from perovflow.engines.potential import Potential
from perovflow.structures.build import cubic_supercell

PURE = {"A": {"dopants": "Sr", "fractions": [0, 0.5, 1]}}


def relaxed_by_toy(formulas):
    return perovflow.relax(formulas, {"model": "toy"}).e_form.tolist()


def references(folder, **phases):
    """Complete for La, Sr and Fe, and far above anything of the toy's."""
    rows = {"La2O3": -0.1, "SrO": -0.1, "Fe2O3": -0.1, "La2FeO4": -0.11, "Sr2FeO4": -0.11} | phases
    pd.DataFrame(rows.items(), columns=["formula", "e_form"]).assign(corrections="MP2020").to_csv(
        folder / "phases.csv"
    )
    return str(folder / "phases.csv")


def test_the_default_campaign_ends_with_verdicts_and_structures(tmp_path):
    campaign = {
        "formulas": ["CaSrHfScO6", "BaSrHf2O6"],
        "screens": {"charge_neutral": False},
        "verify": 1,
    }
    done = command("run", file := write_yaml(tmp_path / "campaign.yaml", campaign))
    assert "Ba0.5Sr0.5HfO3: metastable" in done.stdout and "less stable" in done.stdout, done.stderr
    assert all(word in done.stdout for word in ("Phonons", "hexagonal", "Predicted", "orderings"))
    steps, table = finished_steps(tmp_path), perovflow.run(file)
    assert finished_steps(tmp_path) == steps
    # The Materials Project has it 0.015 above these two.
    assert table.e_above_hull[0] == pytest.approx(0.015, abs=0.006) and table.e_above_hull[1] > 0.04
    assert table.decomposes_to[0] == "0.5 BaHfO3 + 0.5 SrHfO3" and table.verdict.tolist() == [
        "metastable",
        "",
    ]
    command("export", tmp_path, "-o", tmp_path / "all.csv", "--structures", tmp_path / "cells")
    cif, poscar = (
        read(tmp_path / "cells" / f"{table.formula[0]}-{table.id[0]}.{kind}")
        for kind in ("cif", "vasp")
    )
    assert cif.get_chemical_formula() == poscar.get_chemical_formula() == "Ba2Hf4O12Sr2"


def test_a_campaigns_own_results_lower_its_hull(tmp_path):
    campaign = toy_campaign(
        sites=PURE, objective="e_above_hull", competing_phases=references(tmp_path)
    )
    table = perovflow.run(campaign, tmp_path / "c").set_index("formula")
    mixing = table.e_form["La0.5Sr0.5FeO3"] - table.e_form[["LaFeO3", "SrFeO3"]].mean()
    assert table.e_above_hull["La0.5Sr0.5FeO3"] == pytest.approx(mixing) and abs(mixing) > 1e-3
    assert (table.e_above_hull[["LaFeO3", "SrFeO3"]] < -0.1).all()
    assert perovflow.status(tmp_path / "c").best[0]["formula"] == table.index[0]


def test_an_open_system_counts_per_cation(tmp_path):
    campaign = toy_campaign(
        sites={}, competing_phases=(file := references(tmp_path)), conditions={"temperature": 900}
    )
    table = perovflow.run(campaign, tmp_path / "c")
    alone = perovflow.hull(table[["formula", "e_form"]], file, temperature=900)
    assert table.e_above_hull[0] == pytest.approx(alone.e_above_hull[0])


def test_hull_aware_picks_pass_over_the_lowest_formation_energies(tmp_path):
    campaign = {"host": "LaAlO3", "sites": {"A": "Y Er", "B": "Sc Cr Ga"}, "verify": 0}
    stable, lowest = (
        perovflow.suggest(write_yaml(tmp_path / f"{aim}.yaml", campaign | {"objective": aim}), 4)
        for aim in ("e_above_hull", "formation_energy")
    )
    assert set(stable.formula).isdisjoint(lowest.formula) and "competes with" in stable.reason[0]
    assert lowest.formula.str.contains("Sc").all() and lowest["mean"].max() < -3.8
    assert sorted(tmp_path.iterdir()) == sorted(tmp_path.glob("*.yaml"))


def test_suggest_names_what_run_picks_next(tmp_path):
    file = write_yaml(tmp_path / "campaign.yaml", toy_campaign(budget=4))
    perovflow.run(file, workers=1)
    command("suggest", tmp_path, "-n", 1, "-o", tmp_path / "next.csv")
    perovflow.run(toy_campaign(budget=5), tmp_path, workers=1)
    assert (
        pd.read_csv(tmp_path / "next.csv").formula.tolist()
        == perovflow.export(tmp_path).formula.tolist()[4:]
    )


def test_another_engine_computes_its_own_competing_phases(tmp_path):
    campaign = toy_campaign(sites=PURE, engine={"model": "toy-own"}, objective="e_above_hull")
    table, everything = perovflow.run(campaign, tmp_path), perovflow.export(tmp_path)
    phases = everything.query("kind == 'phase'")
    assert {"LaFeO3", "SrFeO3"} < set(phases.formula) and everything.scheme.nunique() == 1
    assert table.e_above_hull.notna().all() and "toy-own" in table.references[0]


def test_references_on_another_scale_are_refused(data):
    for changes, cause in (
        ({"competing_phases": str(data / "mp2019_all.csv.gz")}, "another scale.*lie -0.0"),
        ({"competing_phases": "optimade", "engine": {"model": "toy-own"}}, "a scale of its own"),
        ({"competing_phases": str(data / "mp_entries_Ba-Ti-O.json.gz")}, "no entry with any of Ca"),
    ):
        with pytest.raises(PerovflowError, match=cause):
            perovflow.check(toy_campaign(**changes))


def test_constraints_and_two_objectives(tmp_path, caplog):
    caplog.set_level("INFO", "perovflow")
    goal = {
        "objective": ["formation_energy", "max lattice_constant"],
        "constraints": {"lattice_constant": [3.8, 3.9]},
    }
    table = perovflow.run(toy_campaign(budget=16, **goal), tmp_path, workers=1)
    front = table[table.front]
    assert f"best {front.formula.iloc[0]} " in [m for m in caplog.messages if "[16/16]" in m][-1]
    assert (
        table.feasible.equals(table.lattice_constant.between(3.8, 3.9)) and table.feasible.sum() > 8
    )
    assert (
        len(front) > 1
        and front.e_form.is_monotonic_increasing
        and front.lattice_constant.is_monotonic_increasing
    )


def test_a_campaign_stops_when_little_is_left_to_find(tmp_path):
    campaign = toy_campaign(budget={"calculations": 200, "left_to_find": 0.2})
    table = perovflow.run(campaign, tmp_path, workers=1)
    assert 10 <= len(table) < 80 and perovflow.status(tmp_path).left_to_find < 0.2
    everything = perovflow.screen(toy_campaign()).formula
    assert table.e_form[:3].tolist() == pytest.approx(sorted(relaxed_by_toy(everything))[:3])


def test_with_dft_the_potential_tries_a_shortlist_first(vasp, tmp_path):
    campaign = toy_campaign(engine=vasp, budget=2, picks={"shortlist": 4})
    table, everything = perovflow.run(campaign, tmp_path), perovflow.export(tmp_path)
    tried = everything.query("kind == 'shortlist'")
    assert len(tried) == 8 and set(tried.origin) == {"potential"} and set(table.origin) == {"dft"}
    assert table.formula[0] == tried.formula[tried.e_form.idxmin()] and set(table.formula) < set(
        tried.formula
    )


@pytest.mark.xdist_group("verified")
@pytest.mark.parametrize(
    ("rival", "verdict"), [(0.03, "confirmed"), (-0.02, "metastable"), (-0.2, "unstable")]
)
def test_verdicts_by_dft(vasp, verified, tmp_path, rival, verdict):
    folder, e_form = verified
    file = references(tmp_path, LaFeO3=e_form + rival)
    perovflow.run(toy_campaign(sites={}, competing_phases=file, verify={"engine": vasp}), folder)
    perovflow.run(toy_campaign(sites={}, competing_phases=file, verify=1), folder)  # no undoing
    (judged,) = perovflow.status(folder).verdicts
    assert (judged["verdict"], judged["engine"]) == (verdict, "vasp:MP-GGA/GGA+U")
    # To the stand-in every structure type is as low as the perovskite.
    assert judged["e_above_hull"] == pytest.approx(max(-rival, 0), abs=1e-6)
    assert all(
        word in " ".join(judged["evidence"])
        for word in ("G order", "Tighter", "hold LaFeO3 already")
    )


@pytest.fixture(scope="module")
def verified(vasp, tmp_path_factory):
    """LaFeO3 by the toy, then verified by the stand-in."""
    folder = tmp_path_factory.mktemp("verified")
    perovflow.run(toy_campaign(sites={}, competing_phases=references(folder)), folder / "c")
    table = perovflow.verify(folder / "c", engine=vasp)
    runs = perovflow.export(folder / "c").set_index("variant")
    assert {"search", "A order", "C order", "G order", "tighter settings"} < set(runs.index)
    incar = next((folder / runs.folder["tighter settings"]).glob("*relax/INCAR*"))
    assert Incar.from_file(incar)["EDIFFG"] == -0.025
    return folder / "c", table.e_form[0]


def test_neither_a_potential_nor_an_incomplete_set_confirms(tmp_path):
    perovflow.run(toy_campaign(host="LaAlO3", sites={}), tmp_path)
    command("verify", tmp_path, "--top", 1, "-o", tmp_path / "verdicts.csv")
    row = pd.read_csv(tmp_path / "verdicts.csv").iloc[0]
    assert (
        row.verdict != "confirmed" and "Only DFT" in row.evidence and "incomplete" in row.evidence
    )


def test_phonons_find_the_tilt_that_a_cubic_cell_hides():
    calculator, cubic = Potential().calculator, cubic_supercell(parse_formula("CaTiO3"), 1)
    mode = softest_mode(cubic, calculator)
    assert -9 < mode.frequency < -4 and len(mode.displaced) == 40
    assert calculator.get_potential_energy(mode.displaced) < 8 * calculator.get_potential_energy(
        cubic
    )


def test_a_dropped_dopants_results_keep_their_heights(tmp_path):
    campaign = toy_campaign(competing_phases=references(tmp_path, SrO=-2.0))
    before = perovflow.run(campaign | {"sites": PURE}, tmp_path / "c")
    assert perovflow.run(campaign | {"sites": {}}, tmp_path / "c").e_above_hull.equals(
        before.e_above_hull
    )


def test_once_does_not_verify_in_mid_campaign(tmp_path):
    campaign = toy_campaign(objective="e_above_hull")
    perovflow.run(campaign | {"budget": 1}, tmp_path, once=True, workers=1)
    perovflow.run(campaign | {"verify": 1}, tmp_path, once=True, workers=1)
    assert "verification" not in set(perovflow.export(tmp_path).kind)


def test_a_failed_verification_is_retried_and_its_verdict_follows_the_conditions(
    tmp_path, monkeypatch
):
    plain = toy_campaign(host="LaAlO3", sites={})
    campaign = plain | {"verify": {"engine": {"model": "toy", "fmax": 0.01}}}
    perovflow.run(plain, tmp_path)
    with monkeypatch.context() as patch:
        patch.setenv("TOY_RAISE", "La")
        assert perovflow.run(campaign, tmp_path).verdict[0] == "inconclusive"
    assert 0 < len(perovflow.status(tmp_path).failures) == perovflow.retry(tmp_path)
    assert "failed" not in " ".join(perovflow.verify(tmp_path).evidence)
    perovflow.run(plain | {"conditions": {"temperature": 900}}, tmp_path)
    assert "900 K" in perovflow.status(tmp_path).verdicts[0]["evidence"][0]
