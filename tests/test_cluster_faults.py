"""Whatever the cluster does to a campaign, it completes, with nothing lost or computed twice."""

import json
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing

import psutil
import pytest
import services
from helpers import finished_steps, launch, toy_campaign, until, write_yaml
from services import job_folders, only, queued, replace_programs, slurm_says

import perovflow
from perovflow.engines.base import DEADLINE
from perovflow.execution.cluster.executor import ClusterExecutor
from perovflow.execution.cluster.launches import Report
from perovflow.execution.cluster.launchpad import open_launchpad
from perovflow.execution.cluster.queues import Job
from perovflow.stores.database import Database

BUDGET = 12  # more than the first two jobs hold


@pytest.fixture
def file(tmp_path, site, monkeypatch):
    monkeypatch.setenv("TOY_SECONDS", "0.4")
    return write_yaml(tmp_path / "campaign.yaml", toy_campaign(budget=BUDGET, **site))


def endings_once_complete(file, *drivers, budget=BUDGET):
    for driver in drivers:
        said = driver.communicate(timeout=400)[1]
        assert driver.returncode == 0, said
    table = perovflow.export(file)
    assert table.state.tolist() == ["done"] * budget and table.formula.nunique() == budget
    assert Counter(step.parents[1].name for step in finished_steps(file.parent)) == Counter(
        table.id
    )
    return Counter(
        a.ending for name in table.id for a in perovflow.show(file, name).calculation.attempts
    )


def computing(file):
    """The folders of steps that have begun and not ended."""
    return [f for f in file.parent.glob("runs/*/*/*") if not (f / "outcome.json").exists()]


def test_scancel_while_pending(file):
    slurm_says("scontrol", "update", "PartitionName=debug", "State=DOWN")
    try:
        driver = launch("run", file)
        slurm_says("scancel", *until(lambda: queued("PD")))
    finally:
        slurm_says("scontrol", "update", "PartitionName=debug", "State=UP")
    assert endings_once_complete(file, driver)["cancelled"] >= 5


def test_scancel_while_running(file):
    driver = launch("run", file, TOY_SECONDS="1")
    until(lambda: computing(file))
    slurm_says("scancel", *queued("R"))
    assert endings_once_complete(file, driver)["cancelled"] >= 1


def rocket(file):
    """A process that works in a launch's folder, or in a step's."""
    for process in psutil.process_iter(["cwd", "cmdline"]):
        inside = f"{file.parent}/" in (cwd := process.info["cwd"] or "")
        packed = "perovflow.execution.cluster.allocation" in (process.info["cmdline"] or [])
        if inside and packed and cwd.rpartition("/")[2][0].isdigit():
            return process
    return None


def test_kill_9_of_a_rocket(file):
    driver = launch("run", file, TOY_SECONDS="1")
    until(lambda: computing(file))
    until(lambda: rocket(file)).kill()
    assert endings_once_complete(file, driver) == {"finished": BUDGET, "crashed": 1}


def test_a_job_that_runs_out_of_walltime_gets_more(tmp_path, site):
    site["executor"] |= {
        "resources": {"cores": 3, "pack": 6, "walltime": "1 min"},
        "pre_rocket": "[ -e ../../../late ] || export TOY_HANG=Mn",
    }
    sites = {
        "A": {"dopants": "Sr", "fractions": [0, 0.125, 0.25, 0.5, 0.75, 1]},
        "B": {"dopants": "Mn", "fractions": [0, 1]},
    }
    file = write_yaml(tmp_path / "campaign.yaml", toy_campaign(sites=sites, budget=10, **site))
    driver = launch("run", file)
    until(lambda: len(queued("R")) == 2 and len(computing(file)) >= 3)
    (tmp_path / "late").touch()
    for job in queued("R"):  # Slurm ends it for its time limit, but a minute sooner
        slurm_says("scontrol", "update", f"JobId={job}", "EndTime=now+3")
    assert endings_once_complete(file, driver, budget=10)["out_of_time"] >= 3
    scripts = (job / "FW_submit.script" for job in job_folders(tmp_path))
    assert any("--time=00:02:00" in script.read_text() for script in scripts)


KILLED_AT = """
import os, pkgutil, signal, sys
import perovflow
owner, name, when = pkgutil.resolve_name(sys.argv[2]), sys.argv[3], sys.argv[4]
original = getattr(owner, name)
def fatal(*arguments, **options):
    if len(arguments) > 1 and arguments[1] == []:
        return original(*arguments, **options)
    if when == "after":
        original(*arguments, **options)
    os.kill(os.getpid(), signal.SIGKILL)
setattr(owner, name, fatal)
perovflow.run(sys.argv[1])
"""


LEDGER_POINTS = {
    "fireworks": [
        "fireworks:LaunchPad _upsert_fws after",  # fireworks without their workflow
        "fireworks:LaunchPad get_new_launch_id after",  # reserved without a launch
        "fireworks.core.launchpad:WFLock __exit__ before",  # a stale lock
    ],
    "slurm": [
        "perovflow.execution.cluster.folder_ledger:FolderLedger _write after",  # one of many
        "perovflow.execution.cluster.launches:Launch write after",  # a launch that is on no record
    ],
}
COLLECTED = {
    "fireworks": "fireworks:LaunchPad complete_launch after",
    "slurm": "perovflow.execution.cluster.folder_ledger keep_in_job_store after",
}


def test_kill_9_of_the_driver_at_each_step_between_recording_and_collecting(file, site):
    kind = site["executor"]["type"]
    for point in [
        "perovflow.execution.cluster.executor:ClusterExecutor submit before",
        *LEDGER_POINTS[kind],
        "perovflow.execution.cluster.queues:Slurm submit before",
        "perovflow.execution.cluster.queues:Slurm submit after",
        COLLECTED[kind],
        "perovflow.workflows.runner:Runner record before",
    ]:
        done = subprocess.run(
            [sys.executable, "-c", KILLED_AT, file, *point.split()], check=False, timeout=200
        )
        assert done.returncode == -9, point
    assert set(endings_once_complete(file, launch("run", file))) == {"finished", "interrupted"}
    assert len(list(file.parent.glob("runs/*/*/*"))) == BUDGET


@only("fireworks")
def test_mongod_is_killed_as_a_job_finishes(tmp_path, site):
    with services.mongodb() as server:
        site["store"] = server.profile("restarted")
        file = write_yaml(tmp_path / "campaign.yaml", toy_campaign(budget=BUDGET, **site))
        driver = launch("run", file, TOY_SECONDS="0.4")
        for count, away in ((1, 12), (8, 0)):
            until(lambda count=count: len(finished_steps(tmp_path)) >= count)
            server.stop()
            time.sleep(away)
            server.start()
        endings_once_complete(file, driver)
    assert len(list(tmp_path.glob("runs/*/*/*"))) == BUDGET


def test_the_queue_not_answering_is_not_taken_for_lost_jobs(file, tmp_path_factory, monkeypatch):
    perovflow.run(file, once=True)
    with monkeypatch.context() as patch:
        away = "echo Unable to contact slurm controller >&2; exit 1"
        replace_programs(patch, tmp_path_factory.mktemp("bin"), squeue=away)
        perovflow.run(file, once=True)
    assert endings_once_complete(file, launch("run", file)) == {"finished": BUDGET}


def test_a_full_or_closed_queue_costs_no_attempt(file, tmp_path_factory, monkeypatch):
    monkeypatch.setattr("perovflow.campaign.plan.Plan.try_out", lambda plan: None)
    with monkeypatch.context() as patch:
        full = "echo sbatch: error: QOSMaxSubmitJobPerUserLimit >&2; exit 1"
        replace_programs(patch, tmp_path_factory.mktemp("bin"), sbatch=full)
        for _ in range(5):
            perovflow.run(file, once=True)
    assert "QOSMaxSubmit" in perovflow.status(file).queue_refusal
    assert list(file.parent.glob("*/*/pf*-????????")) == []
    slurm_says("scontrol", "update", "PartitionName=debug", "State=DRAIN")
    try:
        perovflow.run(file, once=True)
    finally:
        slurm_says("scontrol", "update", "PartitionName=debug", "State=UP")
    assert "drain" in perovflow.status(file).queue_refusal
    assert endings_once_complete(file, launch("run", file)) == {"finished": BUDGET}
    assert perovflow.status(file).queue_refusal == ""


def test_live_jobs_that_are_renamed_rerun_or_fizzled_are_not_run_again(tmp_path, site, monkeypatch):
    monkeypatch.setenv("TOY_HANG", "O")
    monkeypatch.setenv("SBATCH_TIMELIMIT", "3")
    file = write_yaml(tmp_path / "campaign.yaml", toy_campaign(budget=2, **site))
    perovflow.run(file, once=True)
    until(lambda: len(computing(file)) == 2)
    perovflow.run(file, once=True)
    (job,) = queued("R")
    slurm_says("scontrol", "update", f"JobId={job}", "JobName=mine")
    if site["executor"]["type"] == "fireworks":
        with Database(tmp_path) as database, closing((pad := open_launchpad(database)).connection):
            pad.rerun_fw(1)
            pad.mark_fizzled(2)
    for _ in range(2):
        perovflow.run(file, once=True)
    assert slurm_says("squeue", "-h", "-o", "%i %l") == [job, "10:00"]
    assert perovflow.cancel(file) == 2 and queued("R") == []


def test_a_packed_job_starts_nothing_that_it_has_no_time_for(tmp_path, site, monkeypatch):
    monkeypatch.setenv("TOY_SECONDS", "0.3")
    site["executor"] |= {"pre_rocket": f"export {DEADLINE}=0", "resources": {"pack": 3}}
    file = write_yaml(tmp_path / "campaign.yaml", toy_campaign(budget=3, **site))
    assert endings_once_complete(file, launch("run", file), budget=3) == {
        "finished": 3,
        "interrupted": 3,
    }


def test_two_drivers_and_cron(file):
    drivers = [launch("run", file), launch("run", file), launch("run", file, "--once")]
    assert endings_once_complete(file, *drivers) == {"finished": BUDGET}


def test_a_rocket_that_ends_as_the_driver_looks_leaves_its_job_document(
    tmp_path, site, monkeypatch
):
    file = write_yaml(tmp_path / "campaign.yaml", toy_campaign(budget=1, **site))
    with monkeypatch.context() as patch:
        patch.setenv("TOY_SECONDS", "1")
        perovflow.run(file, once=True)
        until(lambda: finished_steps(tmp_path) and not queued("PD,R,CG"))
        (folder,) = job_folders(tmp_path)
        # The queue and the report as they were a moment before the end.
        running = {folder.name: Job("1", folder.name)}
        patch.setattr(ClusterExecutor, "_jobs", lambda executor: running)
        patch.setattr(Report, "read", lambda launch: Report())
        perovflow.run(file, once=True)
    assert endings_once_complete(file, launch("run", file), budget=1) == {"finished": 1}
    with Database(tmp_path) as database:
        assert database.store("jobs").count() == 1


# Python runs this at its start. In a job it notes every database and every connection.
WATCH = """
import os, sys
def note(event, arguments):
    opened = event == "open" and "store.sqlite" in str(arguments[0])
    if opened or event in ("sqlite3.connect", "socket.connect"):
        print(event, arguments, file=log, flush=True)
log = open(os.path.join(os.path.dirname(__file__), "seen"), "a")
sys.addaudithook(note)
"""


@only("slurm")
def test_vasp_through_one_fault_after_another_with_no_server(tmp_path, site, vasp):
    (watch := tmp_path / "watch").mkdir()
    (watch / "sitecustomize.py").write_text(WATCH)
    site["executor"] |= {
        "pre_rocket": f"export PYTHONPATH={watch}:$PYTHONPATH",
        "max_attempts": 6,
        "resources": [{"cores": 2, "pack": 2}, {"step": "static", "cores": 4}],
    }
    sites = {"A": {"dopants": "Sr", "fractions": [0, 0.5, 1]}}
    campaign = toy_campaign(sites=sites, engine=vasp, budget=3, **site)
    file = write_yaml(tmp_path / "campaign.yaml", campaign)

    def in_step(name):
        return [folder for folder in computing(file) if folder.name.endswith(name)]

    with launch("run", file) as driver:
        until(lambda: in_step("-relax"))
        slurm_says("scancel", *queued("R"))
        until(lambda: in_step("-relax2"))
        driver.kill()
    driver = launch("run", file)
    until(lambda: in_step("-static"))
    until(lambda: rocket(file)).kill()
    assert driver.communicate(timeout=400) and driver.returncode == 0

    table = perovflow.export(file)
    assert table.state.tolist() == ["done"] * 3 and table.e_form.notna().all()
    attempts = [a for name in table.id for a in perovflow.show(file, name).calculation.attempts]
    assert {"cancelled", "crashed", "finished"} <= {attempt.ending for attempt in attempts}
    good = [f for f in finished_steps(tmp_path) if json.loads(f.read_text())["state"] == "done"]
    assert Counter(f.parent.name.partition("-")[2] for f in good) == dict.fromkeys(
        ["prerelax", "relax", "relax2", "static"], 3
    )
    assert (watch / "seen").read_text() == ""
