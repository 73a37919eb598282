"""What every executor must do."""

from contextlib import ExitStack

import pytest
from helpers import finished_steps, toy_campaign, until

from perovflow.campaign.file.loading import load_campaign
from perovflow.chemistry.formulas import parse_formula
from perovflow.engines.choice import load_engine
from perovflow.execution.outcomes import job_uuid
from perovflow.records import Attempt
from perovflow.stores.database import Database
from perovflow.structures.cell import Cell
from perovflow.workflows.attempts import task_of
from perovflow.workflows.recipes import ended as asked
from perovflow.workflows.runner import Runner
from perovflow.workflows.study import Study


@pytest.fixture(params=["local", "slurm", "pbs", "fireworks slurm", "fireworks pbs"])
def opened(request, tmp_path, monkeypatch):
    """Opens a runner for a campaign with these changes."""
    monkeypatch.setenv("TOY_RAISE", "Co")
    monkeypatch.setenv("TOY_CRASH", "Mn")
    monkeypatch.setenv("TOY_HANG", "Ni")
    kind, *queue = request.param.split()
    executor, store = {"type": kind, "max_attempts": 1}, "sqlite"
    if kind == "local":
        executor |= {"workers": 3}
    else:
        request.getfixturevalue(request.param.split()[-1])
        executor |= {"poll_seconds": 0.3, "resources": {"pack": 3}}
    if queue:
        executor["queue"], store = queue[0], request.getfixturevalue("mongo_store")

    def open_runner(**changes):
        campaign = load_campaign(toy_campaign(executor=executor, store=store, **changes))
        folder = tmp_path / 'it\'s 5%j of a $$ "folder"; true'
        database = stack.enter_context(Database.create(folder, campaign.store))
        runner = Runner(database, campaign.executor.open(database, campaign.engine))
        runner.study = Study(campaign.engine)
        return stack.enter_context(runner)

    with ExitStack() as stack:
        yield open_runner


@pytest.fixture
def runner(opened):
    return opened()


def hand_over(runner, *formulas):
    wanted = [runner.study.of_formula("candidate", parse_formula(f), Cell()) for f in formulas]
    runner.follow(runner.study, asked(*wanted))
    runner.advance()
    runner.submit()
    tasks = [task_of(c, runner.database.directory) for c in runner.running.values()]
    runner.executor.advance(tasks)
    return tasks


def test_results_failures_and_crashes_each_end_as_what_they_are(runner):
    tasks = hand_over(runner, "LaMnO3", "LaCoO3", "LaFeO3")
    runner.run()
    ended = {c.formula: c for c in runner.database.find()}
    assert {f: (c.state, c.attempts[0].ending) for f, c in ended.items()} == {
        "LaFeO3": ("done", "finished"),
        "LaCoO3": ("failed", "finished"),
        "LaMnO3": ("failed", "crashed"),
    }
    assert "toy refuses" in ended["LaCoO3"].cause and "Killed" in ended["LaMnO3"].cause
    assert all(0 < c.core_hours < 0.05 for c in ended.values())
    output = runner.database.job_store.get_output(job_uuid(tasks[2], "relax"))
    assert output["energy"] == ended["LaFeO3"].energy


def test_a_task_that_it_never_got_was_interrupted(runner, monkeypatch):
    monkeypatch.setattr(runner.executor, "submit", lambda tasks: None)
    (task,) = hand_over(runner, "LaFeO3")
    assert runner.executor.poll([task])[task.ticket].ending == "interrupted"


def test_cancel_ends_a_running_task_at_no_cost_in_attempts(runner):
    (task,) = hand_over(runner, "LaNiO3")
    until(lambda: list(task.directory.glob("runs/*/*/1-relax")))
    assert runner.executor.poll([task]) == {}
    runner.executor.cancel([task])
    runner.collect()
    assert runner.database.count(state="waiting") == 1
    assert finished_steps(task.directory) == []


def test_the_potential_has_room_while_dft_fills_its_own(opened, vasp):
    runner = opened(engine=vasp)
    executor, database = runner.executor, runner.database
    # These hang in their pre-relaxations.
    dft = hand_over(runner, "LaNiO3", "PrNiO3", "NdNiO3")
    new = Study(runner.study.engine.prerelax)
    shortlisted = new.of_formula("shortlist", parse_formula("LaFeO3"), Cell())
    attempts = [Attempt(submitted="", executor=executor.name)]
    tasks = [
        *dft,
        task := task_of(
            shortlisted.updated(attempts=attempts, campaign=database.key), database.directory
        ),
    ]
    assert executor.potential_slots > 0
    executor.submit([task])
    executor.advance(tasks)
    ended = until(lambda: executor.wait() or executor.poll(tasks))
    executor.cancel(dft)
    assert {ticket: end.ending for ticket, end in ended.items()} == {task.ticket: "finished"}


@pytest.mark.parametrize(
    ("endings", "factor"),
    [
        ("crashed refused", 1),
        ("out_of_time crashed out_of_time", 4),
        ("out_of_time out_of_time refused out_of_time", 2),
    ],
)
def test_time_doubles_after_an_overrun_until_the_queue_refuses_it(endings, factor, tmp_path):
    attempts = [Attempt(submitted="", executor="", ending=e) for e in [*endings.split(), None]]
    calculation = Study(load_engine("potential")).of_given(parse_formula("SrTiO3"), Cell())
    assert task_of(calculation.updated(attempts=attempts), tmp_path).time_factor == factor
