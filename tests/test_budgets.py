"""What a campaign says that it will cost, and what it spends."""

import re

import pytest
from helpers import command, launch, toy_campaign, until, write_yaml

import perovflow
from perovflow import InputError
from perovflow.engines.choice import load_engine
from perovflow.stores.database import Database

LSF = {"host": "LaFeO3", "sites": {"A": "Sr", "B": "Co"}, "budget": 5}


def test_check_gives_the_whole_cost_without_potcars(tmp_path):
    done = command("check", write_yaml(tmp_path / "campaign.yaml", LSF | {"engine": "vasp"}))
    assert done.returncode == 2 and "POTCAR" in done.stderr
    assert re.search(r"5 candidates, \d+ competing phases, \d+ to verify", done.stdout)
    with pytest.raises(InputError) as refused:
        perovflow.check(LSF | {"engine": "vasp", "constraints": "e_vac > 1"})
    assert "for vacancies" in str(refused.value.plan)


@pytest.mark.parametrize(
    "changes",
    [{}, {"budget": 2, "verify": 0, "objective": "min e_vac"}],
    ids=["phases and verification", "vacancies"],
)
def test_the_cost_is_within_a_factor_of_two_of_the_work_done(tmp_path, vasp, changes):
    campaign = LSF | {"engine": vasp, "budget": 2, "verify": 1} | changes
    estimate, engine = perovflow.check(campaign).core_hours, load_engine(vasp)
    perovflow.run(campaign, tmp_path)
    atoms = perovflow.export(tmp_path).query("origin == 'dft'").atoms
    assert 0.5 < estimate / (sum(map(engine.core_seconds, atoms)) / 3600) < 2


def test_cancelled_candidates_that_have_left_the_space_cost_nothing(tmp_path):
    def campaign(dopant):
        sites = {"A": {"dopants": dopant, "fractions": [0.25, 0.5, 0.75, 1]}}
        return toy_campaign(sites=sites, budget=4, executor={"workers": 2})

    driver = launch("run", write_yaml(tmp_path / "campaign.yaml", campaign("Sm")), TOY_HANG="Sm")
    until(lambda: list(tmp_path.glob("runs/*/*/1-relax")))
    perovflow.cancel(tmp_path)
    driver.communicate()
    assert perovflow.run(campaign("Nd"), tmp_path).formula.str.contains("Nd").tolist() == [True] * 4
    table = perovflow.export(tmp_path)
    assert set(table[table.formula.str.contains("Sm")].state) == {"cancelled"}


@pytest.fixture
def an_hour_each(monkeypatch):
    """Every calculation of 20 atoms costs a core-hour, and others by the engine's rule."""
    from perovflow.workflows import runner

    def settled(before, *more, original=runner.settled):
        rule = load_engine(before.settings).core_seconds
        return original(before, *more).updated(core_hours=rule(before.atoms) / rule(20))

    monkeypatch.setattr(runner, "settled", settled)


@pytest.mark.parametrize("limit", [3, 12, 25])
def test_core_hours_go_to_candidates_first_and_are_not_overspent(
    tmp_path, an_hour_each, caplog, limit
):
    goal = {"objective": "e_above_hull", "budget": {"core_hours": limit}}
    table = perovflow.run(toy_campaign(engine={"model": "toy-own"}, **goal), tmp_path, workers=2)
    with Database(tmp_path) as database:
        assert database.core_hours() <= 1.1 * limit
    assert len(table) >= 1 and (limit < 25 or table.e_above_hull.notna().any())
    assert (
        "budget of core-hours" in caplog.text and "core-hours" in perovflow.status(tmp_path).stopped
    )
