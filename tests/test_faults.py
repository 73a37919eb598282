"""Crashes, hangs and kills on the local executor."""

import json
import os
import random
import signal
import time
from collections import Counter

import pytest
from helpers import command, finished_steps, launch, toy_campaign, until, workers_of, write_yaml

import perovflow
from perovflow.stores.database import Database


@pytest.mark.parametrize(
    ("fault", "cause", "attempts"),
    [("CRASH", "worker died (Killed)", 2), ("HANG", "no result after", 1)],
)
def test_a_crash_or_a_hang_costs_only_itself(tmp_path, monkeypatch, fault, cause, attempts):
    monkeypatch.setenv(f"TOY_{fault}", "Co")
    sites = {"B": {"dopants": "Co Mn Cr Ni", "fractions": [0, 1]}}
    campaign = toy_campaign(sites=sites, executor={"timeout_minutes": 0.1, "max_attempts": 2})
    assert len(perovflow.run(campaign, tmp_path)) == 4
    failed = perovflow.show(tmp_path, "LaCoO3").calculation
    assert (failed.state, len(failed.attempts)) == ("failed", attempts) and cause in failed.cause
    assert workers_of(tmp_path) == []


def test_kill_9_at_twenty_random_moments(tmp_path):
    file, chance = (
        write_yaml(tmp_path / "campaign.yaml", toy_campaign(budget=150)),
        random.Random(0),
    )
    driver, seen = None, {}
    for kill in range(20):
        before = len(finished_steps(tmp_path))
        driver = driver or launch("run", file, "--workers", 2, TOY_SECONDS="0.15")
        if kill % 5 != 4:  # most fall in the thick of the work, the rest while it starts
            until(lambda before=before: len(finished_steps(tmp_path)) > before)
        time.sleep(chance.uniform(0, 0.3))
        if (workers := workers_of(tmp_path)) and chance.random() < 0.5:
            chance.choice(workers).kill()
        else:
            assert driver.poll() is None
            driver.kill()
            driver.communicate()
            driver = None
            until(lambda: not workers_of(tmp_path), 30)
        seen |= {
            step.parents[1].name: json.loads(step.read_text())["energy"]
            for step in finished_steps(tmp_path)
        }
    if driver:
        driver.kill()
        driver.communicate()
    table = perovflow.run(file).set_index("id")
    assert len(table) == table.formula.nunique() == 150 == len(perovflow.export(tmp_path))
    assert table.energy[list(seen)].to_dict() == seen
    assert set(Counter(step.parents[1] for step in finished_steps(tmp_path)).values()) == {1}
    assert workers_of(tmp_path) == []


def test_a_result_that_reached_only_its_folder_is_not_computed_again(tmp_path):
    before = perovflow.run(toy_campaign(budget=2), tmp_path)
    with Database(tmp_path) as database:
        database.save(
            [
                c.updated(state="running", energy=None, e_form=None, outcomes=[])
                for c in database.find()
            ]
        )
        database.store("jobs").remove_docs({})
    assert perovflow.run(toy_campaign(budget=2), tmp_path).e_form.equals(before.e_form)
    assert len(finished_steps(tmp_path)) == 2


@pytest.fixture
def hanging(tmp_path):
    """A driver whose two workers each wait on a child process."""
    file = write_yaml(tmp_path / "campaign.yaml", toy_campaign(budget=4))
    with launch("run", file, "--workers", 2, TOY_HANG="O") as driver:
        until(lambda: (tmp_path / "runs").exists() and len(workers_of(tmp_path)) == 4)
        yield driver
        driver.kill()


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_stops_cleanly(tmp_path, hanging, sent):
    os.killpg(hanging.pid, sent)
    said = hanging.communicate()[1]
    assert hanging.returncode == 130 and "Stopping" in said and "Traceback" not in said
    assert workers_of(tmp_path) == [] and perovflow.status(tmp_path).states["waiting"] == 2
    assert len(perovflow.run(tmp_path)) == 4


def test_what_workers_started_dies_with_the_driver(tmp_path, hanging):
    hanging.kill()
    assert until(lambda: not workers_of(tmp_path), 30)


def test_the_next_run_ends_what_outlived_both_driver_and_worker(tmp_path, hanging):
    hanging.send_signal(signal.SIGSTOP)
    for worker in [p for p in workers_of(tmp_path) if p.name() != "sleep"]:
        worker.kill()
    hanging.kill()
    assert [p.name() for p in workers_of(tmp_path)].count("sleep") == 2
    assert len(perovflow.run(tmp_path)) == 4 and workers_of(tmp_path) == []


def test_a_second_driver_submits_nothing_and_cancel_stops_the_first(tmp_path, hanging):
    second = command("run", tmp_path, "--once")
    assert second.returncode == 0 and "Another driver" in second.stderr
    assert perovflow.status(tmp_path).driver_running
    with launch("run", tmp_path) as waiting:
        assert "waiting for it" in waiting.stderr.readline()
        assert perovflow.cancel(tmp_path) == 2
    hanging.communicate()
    assert not perovflow.status(tmp_path).driver_running
    assert (
        workers_of(tmp_path) == []
        and perovflow.export(tmp_path).state.tolist() == ["cancelled"] * 2
    )
    assert len(perovflow.run(tmp_path)) == 4
