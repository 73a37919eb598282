import json
import shutil
from unittest.mock import Mock

import pandas as pd
import pytest
from helpers import command, finished_steps, toy_campaign, write_yaml

import perovflow
from perovflow import InputError, PerovflowError
from perovflow.campaign.selection import picker
from perovflow.stores.database import Database


def test_a_campaign_from_the_command_line(tmp_path):
    file = write_yaml(tmp_path / "search.yaml", toy_campaign(engine="potential", budget=5))
    done, folder = command("run", file), tmp_path / "search.perovflow"
    assert done.returncode == 0, done.stderr
    assert all(word in done.stderr for word in ("[5/5]", "running", "best", "left"))
    assert "not DFT" in done.stdout and done.stdout.count("potential:sevennet-0") == 5

    command("export", folder, "-o", tmp_path / "all.csv")
    table = pd.read_csv(tmp_path / "all.csv")
    first = [
        "id",
        "kind",
        "formula",
        "state",
        "engine",
        "energy",
        "e_form",
        "e_above_hull",
        "folder",
    ]
    assert list(table.columns[:9]) == first
    assert set(table.kind) == {"candidate"} and set(table.state) == {"done"}
    assert table.formula.nunique() == 5 and table.e_form.between(-3.2, -1.5).all()

    status, lowest = (
        json.loads(command("status", folder, "--json").stdout),
        table.loc[table.e_form.idxmin()],
    )
    assert status["states"]["done"] == 5 and status["best"][0]["id"] == lowest.id
    assert lowest.formula in command("status", file).stdout
    shown = command("show", folder, lowest.id[:6]).stdout
    assert f"{lowest.e_form:.4f} eV/atom" in shown and lowest.folder in shown and "MP2020" in shown

    with Database(folder) as database:
        job = database.job_store.query_one({"metadata.calculation": lowest.id})
    assert job["output"]["energy"] == pytest.approx(lowest.energy)


def test_a_larger_budget_continues_and_the_same_one_computes_nothing(tmp_path):
    first = perovflow.run(toy_campaign(), tmp_path)
    assert perovflow.run(toy_campaign(), tmp_path).equals(first)
    more = perovflow.run(toy_campaign(budget=9), tmp_path)
    assert (
        set(first.id) < set(more.id)
        and len(finished_steps(tmp_path)) == more.formula.nunique() == 9
    )
    assert more.e_form.is_monotonic_increasing


def test_the_same_seed_and_one_worker_give_the_same_campaign(tmp_path):
    def picks(name, seed, budgets):
        for budget in budgets:
            campaign = toy_campaign(seed=seed, budget=budget, picks={"rule": "thompson"})
            perovflow.run(campaign, tmp_path / name, workers=1)
        return perovflow.export(tmp_path / name).formula.tolist()

    assert picks("a", 1, [7]) == picks("b", 1, [3, 7]) != picks("c", 2, [7])


@pytest.mark.parametrize(("pool", "lowest"), [(20_000, 5), (40, 5), (4, 4)])
def test_the_loop_finds_the_lowest_long_before_chance_would(tmp_path, monkeypatch, pool, lowest):
    """The fifth lies apart from the others, where a sample of four may miss it."""
    plan = perovflow.check(toy_campaign())
    numbers = plan.space.screened.passed.nonzero()[0].tolist()
    everything = perovflow.relax(
        [plan.campaign.space[n].formula for n in numbers], {"model": "toy"}, workers=1
    )
    monkeypatch.setattr(picker, "POOL", pool)
    found = perovflow.run(toy_campaign(budget=35), tmp_path, workers=1)
    assert len(everything) > 200 and set(everything.nsmallest(lowest, "e_form").formula) <= set(
        found.formula
    )


def test_a_budget_beyond_the_space_computes_all_of_it_once(tmp_path):
    campaign = toy_campaign(sites={"A": {"dopants": "Sr"}}, budget=100)
    assert len(perovflow.run(campaign, tmp_path)) == len(finished_steps(tmp_path)) == 5
    wider = toy_campaign(sites={"A": {"dopants": "Sr Ca", "max_dopants": 1}}, budget=100)
    assert len(perovflow.run(wider, tmp_path)) == len(finished_steps(tmp_path)) == 9


def test_a_changed_engine_setting_never_mixes_schemes(tmp_path, caplog):
    def run(**engine):
        campaign = toy_campaign(
            sites={"A": {"dopants": "Sr"}}, budget=5, engine={"model": "toy-own", **engine}
        )
        return perovflow.run(campaign, tmp_path).set_index("formula").sort_index()

    before, after = run(), run(options={"shift": 5})
    assert "settings have changed" in caplog.text
    assert (
        len(after) == 5
        and set(before.id).isdisjoint(after.id)
        and set(before.scheme).isdisjoint(after.scheme)
    )
    assert (after.energy - before.energy).tolist() == pytest.approx([100] * 5)
    assert after.e_form.tolist() == pytest.approx(before.e_form.tolist())
    steps = finished_steps(tmp_path)
    assert len(steps) == 2 * (5 + 4)
    assert run(max_steps=7).equals(before) and finished_steps(tmp_path) == steps


@pytest.mark.parametrize(
    ("changes", "workers"),
    [({"budget": 30}, 10), ({"budget": 999}, 64), ({"executor": {"workers": 9}}, 9)],
)
def test_many_cores_do_not_spend_the_budget_blindly(monkeypatch, changes, workers):
    monkeypatch.setattr("perovflow.execution.local.usable_cores", lambda: 64)
    plan = perovflow.check(toy_campaign(**changes))
    assert plan.campaign.executor.at_most(plan.at_once, plan.campaign.engine).workers == workers


def test_cells_too_small_to_tilt_are_not_ranked_with_tilted_ones(tmp_path):
    sites = {"A": {"dopants": "Sr", "fractions": [0, 1]}}
    for atoms in (5, 20):
        table = perovflow.run(toy_campaign(sites=sites, cell={"atoms": atoms}), tmp_path)
        assert table.atoms.tolist() == [atoms] * 2


def test_relax_takes_up_only_what_it_is_asked_for(tmp_path, monkeypatch):
    engine = {"model": "toy-own"}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("toy.binding", Mock(side_effect=KeyboardInterrupt))
        perovflow.relax(["BaZrO3", "LaAlO3"], engine, directory=tmp_path)
    with monkeypatch.context() as patch:
        patch.setenv("TOY_RAISE", "Sr")
        assert perovflow.relax("SrTiO3", engine, directory=tmp_path).state[0] == "failed"
    assert perovflow.relax("SrTiO3", engine, directory=tmp_path).e_form.notna().all()
    assert set(perovflow.export(tmp_path).query("state == 'done'").formula) == {
        "O",
        "Sr",
        "Ti",
        "SrTiO3",
    }


def test_calculations_that_never_converge_do_not_burn_the_budget(tmp_path):
    with pytest.raises(PerovflowError, match="last 10 calculations all failed"):
        perovflow.run(toy_campaign(engine={"max_steps": 1}, budget=14), tmp_path, workers=1)


def test_once_takes_one_step(tmp_path):
    counts = [
        len(perovflow.run(toy_campaign(budget=5), tmp_path, once=True, workers=2)) for _ in range(4)
    ]
    assert counts == [2, 4, 5, 5]


def test_a_budget_in_core_hours(tmp_path, monkeypatch):
    monkeypatch.setenv("TOY_SECONDS", "0.5")
    table = perovflow.run(toy_campaign(budget={"core_hours": 8 / 3600}), tmp_path, workers=2)
    spent = perovflow.status(tmp_path).core_hours * 3600
    assert spent == pytest.approx(table.core_hours.sum() * 3600) and 4 < spent < 12


def test_a_failure_is_a_record_that_retry_mends(tmp_path, monkeypatch):
    campaign = toy_campaign(sites={"B": {"dopants": "Co Mn", "fractions": [0, 1]}})
    monkeypatch.setenv("TOY_RAISE", "Co")
    monkeypatch.setenv("TOY_NAN", "Mn")
    assert perovflow.run(campaign, tmp_path).formula.tolist() == ["LaFeO3"]
    table = perovflow.export(tmp_path).set_index("formula")
    assert "the toy refuses" in table.cause["LaCoO3"] and "not finite" in table.cause["LaMnO3"]
    assert table.energy.isna().sum() == 2 and len(list(tmp_path.glob("runs/*/*/*/error.txt"))) == 2
    monkeypatch.delenv("TOY_RAISE")
    monkeypatch.delenv("TOY_NAN")
    assert len(perovflow.run(campaign, tmp_path)) == 1
    with pytest.raises(InputError, match="is done"):
        perovflow.retry(tmp_path, ["LaFeO3"])
    assert perovflow.retry(tmp_path, ["LaCoO3"]) == perovflow.retry(tmp_path) == 1
    assert len(perovflow.run(campaign, tmp_path)) == 3


def test_a_failed_reference_bars_its_element_until_it_is_mended(tmp_path, monkeypatch):
    campaign = toy_campaign(engine={"model": "toy-own"}, budget=12)
    monkeypatch.setenv("TOY_RAISE", "Co")
    table = perovflow.run(campaign, tmp_path, workers=1)
    assert len(table) == 11 and not table.formula.str.contains("Co").any()
    monkeypatch.delenv("TOY_RAISE")
    assert perovflow.retry(tmp_path) == 2
    assert len(perovflow.run(campaign, tmp_path)) == 12


def test_a_broken_engine_does_not_burn_the_budget(tmp_path, monkeypatch):
    monkeypatch.setenv("TOY_RAISE", "O")
    for _ in range(2):
        with pytest.raises(
            PerovflowError, match=r"last 10 calculations all failed.*the toy refuses"
        ):
            perovflow.run(toy_campaign(budget=14), tmp_path, workers=1)
    assert len(perovflow.export(tmp_path)) == 10
    monkeypatch.delenv("TOY_RAISE")
    perovflow.retry(tmp_path)
    assert len(perovflow.run(toy_campaign(budget=14), tmp_path)) == 14


def test_a_campaign_can_move_and_needs_no_run_folders(tmp_path):
    before = perovflow.run(toy_campaign(), tmp_path / "here")
    moved = shutil.move(tmp_path / "here", tmp_path / "the 'other' place")
    shutil.rmtree(moved / "runs")
    after = perovflow.run(toy_campaign(budget=7), moved)
    assert set(before.id) < set(after.id) and len(finished_steps(moved)) == 1


def test_campaigns_in_one_store_reuse_each_others_calculations(tmp_path):
    store = {"path": str(tmp_path / "shared.sqlite")}
    campaign = toy_campaign(
        sites={"A": {"dopants": "Sr"}}, store=store, engine={"model": "toy-own"}
    )
    first, second = (perovflow.run(campaign, tmp_path / name) for name in "ab")
    assert first[["id", "e_form", "folder"]].equals(second[["id", "e_form", "folder"]])
    assert finished_steps(tmp_path / "b") == [] and perovflow.status(tmp_path / "b").core_hours == 0


def test_a_calculator_defined_in_a_script_reaches_the_workers(tmp_path):
    from toy import Toy

    perovflow.register_calculator("mine", lambda: Toy(shift=1), scale="mp2020")
    table = perovflow.run(toy_campaign(engine={"model": "mine"}, budget=2), tmp_path)
    assert table.engine.tolist() == ["potential:mine"] * 2


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    from perovflow.tables.writing import write_table

    write_table(pd.DataFrame({"cause": ["=1+1", "fine"], "e": [-1.5, 2]}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().split() == ["cause,e", "'=1+1,-1.5", "fine,2.0"]


def test_default_calculations_keep_their_names():
    """A new name would make every stored campaign compute its results again."""
    from perovflow.chemistry.formulas import parse_formula
    from perovflow.engines.choice import load_engine
    from perovflow.structures.cell import Cell
    from perovflow.workflows.study import Study

    made = (Study(load_engine(name)) for name in ("potential", "vasp", "gpaw"))
    ids = [new.of_formula("candidate", parse_formula("Sr2FeMoO6"), Cell()).id for new in made]
    assert ids == ["ajtxtmmjw2js", "coexeynukaib", "56ehvfc4qmkb"]
