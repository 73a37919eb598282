"""A FireWorks workflow for each attempt, reconciled with the queue at every poll.

Rockets run offline: the driver reserves them, and learns of their ends from their folders. So
compute nodes need neither the database nor its password, and no rocket can leave a workflow
locked. The driver keeps nothing between polls, and can be killed in any of them.
"""

import json
import logging
import os
import re
import secrets
import signal
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from fireworks import FWAction
from jobflow import JobStore
from jobflow.managers.fireworks import flow_to_workflow
from maggma.stores import MemoryStore
from pymongo.errors import PyMongoError

from perovflow.engines.base import Engine
from perovflow.errors import StoreError
from perovflow.execution.base import Ended
from perovflow.execution.cluster.launches import Report, claim
from perovflow.execution.cluster.launchpad import FOLDER, fworker, mongo_profile, open_launchpad
from perovflow.execution.cluster.queues import QUEUES, Job, QueueError
from perovflow.execution.cluster.scripts import SCRIPT, job_script
from perovflow.execution.cluster.settings import Cluster, Request
from perovflow.records import Ending, Task
from perovflow.stores.database import Database
from perovflow.stores.mongodb import is_outage
from perovflow.workflows.outcomes import keep_in_job_store
from perovflow.workflows.relax import calculation_flow

log = logging.getLogger(__name__)

LAUNCHED = ("RESERVED", "RUNNING")
JOB_ID_FILE, REFUSAL_FILE = "job_id.txt", "refused.txt"
TIME_LIMIT = re.compile(r"DUE TO TIME LIMIT|walltime \d+ exceeded")
CANCEL_SECONDS = 90

Firework = dict[str, Any]


def _job_errors(folder: Path) -> str:
    """The last two lines of the job's standard error."""
    text = b"\n".join(file.read_bytes()[-600:] for file in sorted(folder.glob("*.error")))
    lines = [
        line.strip() for line in text.decode(errors="replace").splitlines() if line.strip(" ^")
    ]
    return " ".join(lines[-2:])


def _why_lost(launch: Path, job: Job | None) -> tuple[Ending, str]:
    """For a launch whose rocket died, or whose allocation ended before it did."""
    folder, report = launch.parent, Report.read(launch)
    if (refusal := folder / REFUSAL_FILE).exists():
        return "refused", refusal.read_text(encoding="utf-8")
    if job is None and not report and not (folder / JOB_ID_FILE).exists():
        return "interrupted", "the driver stopped before it submitted the job"
    if report is None and any(folder.glob("*/report.json")):
        return "interrupted", "its allocation ended before its turn"
    errors = _job_errors(folder)
    said = "; ".join(
        filter(None, [job.said if job else "its job has left the queue", errors, f"see {folder}"])
    )
    ending = job.ending if job else None
    if ending == "out_of_time" or TIME_LIMIT.search(errors) or (report and report.out_of_time):
        return "out_of_time", f"it ran out of walltime ({said})"
    if ending == "cancelled" or "CANCELLED" in errors:
        return "cancelled", f"its job was cancelled ({said})"
    if report and report.status:
        how = (
            signal.strsignal(-report.status)
            if report.status < 0
            else f"exit status {report.status}"
        )
        return "crashed", f"its rocket died ({how}; {said})"
    return "crashed", f"its job ended {'while it ran' if report else 'before it began'} ({said})"


class ClusterExecutor:
    name, outlives_driver = "fireworks", True

    def __init__(self, settings: Cluster, database: Database, engine: Engine) -> None:
        self.settings, self.database, self.parallel = settings, database, engine.parallel
        self.queue, self.max_attempts = QUEUES[settings.queue], settings.max_attempts
        packs = (r.pack or 1 for r in settings.resources if r.step != ("prerelax",))
        self.slots = settings.max_queued * max(packs, default=1)
        self.pad, self.fworker = open_launchpad(database), fworker(database)
        # No job reads another's output from it. The driver copies outputs to the real JobStore.
        self.scratch = JobStore(MemoryStore(), additional_stores={"data": MemoryStore()})
        self.cancelled: set[str] = set()
        secret = mongo_profile(database).password_env
        self.environment = {name: value for name, value in os.environ.items() if name != secret}

    @contextmanager
    def _or_next_time(self) -> Iterator[None]:
        """An outage cuts the work off as a kill would, and the next poll mends it likewise."""
        try:
            yield
        except QueueError as error:
            log.warning("The queue does not answer (%s); trying again at the next poll.", error)
        except (PyMongoError, RuntimeError) as error:
            cause = error.__context__ if isinstance(error, RuntimeError) else error
            if not (isinstance(cause, Exception) and is_outage(cause)):
                raise StoreError(f"FireWorks: {error!s:.300}") from error
            log.warning("MongoDB does not answer; trying again at the next poll.")

    def _jobs(self) -> dict[str, Job]:
        return {
            name: job
            for name, job in self.queue.jobs().items()
            if name.startswith(self.database.key)
        }

    def _fireworks(self, tickets: list[str], **more: object) -> list[Firework]:
        fields = ["fw_id", "name", "state", "launches", "spec.ticket"]
        return list(
            self.pad.fireworks.find({"spec.ticket": {"$in": tickets}, **more}, fields).sort("fw_id")
        )

    def _launches(self, fireworks: list[Firework]) -> dict[int, dict[str, Any]]:
        """The latest launch of each, by fw_id."""
        ids = [fw["launches"][-1] for fw in fireworks if fw["launches"]]
        fields = ["fw_id", "launch_id", "launch_dir", "state", "action.stored_data"]
        return {
            launch["fw_id"]: launch
            for launch in self.pad.launches.find({"launch_id": {"$in": ids}}, fields)
        }

    def submit(self, tasks: list[Task]) -> None:
        with self._or_next_time():
            for task in tasks:
                workflow = flow_to_workflow(
                    calculation_flow(task), self.scratch, name=f"{task.formula} {task.ticket}"
                )
                for firework in workflow.fws:
                    firework.spec.update(ticket=task.ticket, _fworker=self.fworker.name)
                self.pad.add_wf(workflow)

    def _reserve(self, fw_id: int, launch: Path) -> int | None:
        launch.mkdir(parents=True)
        firework, launch_id = self.pad.reserve_fw(
            self.fworker, str(launch), host="queue", ip="-", fw_id=fw_id
        )
        if firework is not None:
            firework.to_file(str(launch / "FW.json"))
            (launch / "FW_offline.json").write_text(json.dumps({"launch_id": launch_id}))
            self.pad.add_offline_run(launch_id, fw_id, firework.name)
        return launch_id

    def _allocate(self, request: Request, fw_ids: list[int]) -> bool:
        """Returns False if the queue takes no more for now."""
        name = f"{self.database.key}-{secrets.token_hex(4)}"
        folder = self.database.directory / FOLDER / name[-2:] / name
        launch_ids = [
            n for fw_id in fw_ids if (n := self._reserve(fw_id, folder / str(fw_id))) is not None
        ]
        (folder / SCRIPT).write_text(
            job_script(self.settings, request, len(fw_ids), folder), encoding="utf-8"
        )
        try:
            job_id = self.queue.submit(folder / SCRIPT, self.environment)
        except QueueError as error:
            log.warning("The queue refused a job: %s", error)
            if not error.passing:
                (folder / REFUSAL_FILE).write_text(str(error), encoding="utf-8")
            # A submission that timed out may have arrived. Whoever claims first decides.
            elif all([claim(folder / str(fw_id)) for fw_id in fw_ids]):  # noqa: C419
                for launch_id in launch_ids:
                    self.pad.cancel_reservation(launch_id)
                    self.pad.forget_offline(launch_id)
            return not error.passing
        (folder / JOB_ID_FILE).write_text(job_id)
        for launch_id in launch_ids:
            self.pad.set_reservation_id(launch_id, job_id)
        return True

    def advance(self, tasks: list[Task]) -> None:
        """Queues the steps that are ready, as far as the cap allows."""
        by_ticket, groups = {task.ticket: task for task in tasks}, defaultdict(list)
        with self._or_next_time():
            for firework in self._fireworks(list(by_ticket), state="READY"):
                task = by_ticket[firework["spec"]["ticket"]]
                atoms = len(task.start.geometry.symbols)
                groups[
                    self.settings.request(firework["name"], atoms, self.parallel, task.time_factor)
                ].append(firework["fw_id"])
            packs = [
                (ids[k : k + r.pack], r)
                for r, ids in groups.items()
                for k in range(0, len(ids), r.pack)
            ]
            room = packs and self.settings.max_queued - sum(
                not job.ending for job in self._jobs().values()
            )
            for ids, request in sorted(packs, key=lambda pack: pack[0])[: max(room or 0, 0)]:
                if not self._allocate(request, ids):
                    break

    def _fizzle(self, launch: dict[str, Any], ending: Ending, cause: str) -> None:
        claim(Path(launch["launch_dir"]))
        self.pad.complete_launch(
            launch["launch_id"], FWAction({"ending": ending, "_message": cause}), "FIZZLED"
        )
        self.pad.forget_offline(launch["launch_id"])

    def _reconcile(
        self, task: Task, firework: Firework, launch: dict[str, Any], jobs: dict[str, Job]
    ) -> None:
        folder = Path(launch["launch_dir"])
        job, report = jobs.get(folder.parent.name), Report.read(folder)
        if job and job.stuck:
            (folder.parent / REFUSAL_FILE).write_text(
                f"it can never start ({job.said})", encoding="utf-8"
            )
        over = job is None or job.ending or job.stuck or (report and report.status is not None)
        if report and (over or firework["state"] == "RESERVED"):
            if over:
                keep_in_job_store(task, firework["name"], self.database)
            with warnings.catch_warnings(action="ignore"):
                self.pad.recover_offline(launch["launch_id"], ignore_errors=True)
        if over and self.pad.launches.find_one(
            {"launch_id": launch["launch_id"], "state": {"$in": LAUNCHED}}, ["_id"]
        ):
            self._fizzle(launch, *_why_lost(folder, job))

    def _ended(
        self, ticket: str, fireworks: list[Firework], launches: dict[int, dict[str, Any]]
    ) -> Ended | None:
        states = {firework["state"] for firework in fireworks}
        own = [launches[fw["fw_id"]] for fw in fireworks if fw["fw_id"] in launches]
        if states & {"READY", "PAUSED"} or any(launch["state"] in LAUNCHED for launch in own):
            return None
        spent = sum(
            r.core_hours for launch in own if (r := Report.read(Path(launch["launch_dir"])))
        )
        if ticket in self.cancelled:
            return Ended("interrupted", "cancelled by the user", spent)
        if fizzled := [launch for launch in own if launch["state"] == "FIZZLED"]:
            data = (fizzled[0].get("action") or {}).get("stored_data", {})
            trace = data.get("_exception", {}).get("_stacktrace", "").strip().rpartition("\n")[2]
            return Ended(
                data.get("ending", "crashed"), (trace or data.get("_message", ""))[:600], spent
            )
        if own and own[-1]["state"] == "COMPLETED" and states <= {"COMPLETED", "DEFUSED"}:
            return Ended("finished", core_hours=spent)
        if states & {"DEFUSED", "ARCHIVED"}:
            return Ended("cancelled", "its workflow was called off with lpad", spent)
        return Ended("interrupted", "its workflow was left half written", spent)

    def poll(self, tasks: list[Task]) -> dict[str, Ended]:
        by_ticket = {task.ticket: task for task in tasks}
        with self._or_next_time():
            # The queue first: the files of a job that had ended by then are final.
            jobs = self._jobs() if tasks else {}
            fireworks = self._fireworks(list(by_ticket))
            nodes = {"nodes": {"$in": [firework["fw_id"] for firework in fireworks]}}
            # Only a driver that died can have left a lock here.
            self.pad.workflows.update_many(nodes | {"locked": True}, {"$unset": {"locked": ""}})
            whole = {
                n
                for workflow in self.pad.workflows.find(nodes, ["nodes"])
                for n in workflow["nodes"]
            }
            self.pad.fireworks.delete_many(
                {"fw_id": {"$in": [fw["fw_id"] for fw in fireworks if fw["fw_id"] not in whole]}}
            )
            launches = self._launches(fireworks)
            for firework in fireworks:
                if (launch := launches.get(firework["fw_id"])) and launch["state"] in LAUNCHED:
                    self._reconcile(by_ticket[firework["spec"]["ticket"]], firework, launch, jobs)
                elif firework["state"] in LAUNCHED and firework["fw_id"] in whole:
                    self.pad._refresh_wf(firework["fw_id"])  # its launch ended, and it was not told
            if stuck := [job.id for job in jobs.values() if job.stuck]:
                self.queue.cancel(stuck)
            fireworks, grouped = self._fireworks(list(by_ticket)), defaultdict(list)
            launches = self._launches(fireworks)
            for firework in fireworks:
                grouped[firework["spec"]["ticket"]].append(firework)
            return {t: end for t in by_ticket if (end := self._ended(t, grouped[t], launches))}
        return {}

    def wait(self) -> None:
        time.sleep(self.settings.poll_seconds)

    def cancel(self, tasks: list[Task]) -> None:
        """Takes every job of this campaign out of the queue, and waits until they are gone."""
        self.cancelled |= {task.ticket for task in tasks}
        deadline, asked = time.monotonic() + CANCEL_SECONDS, set[str]()
        while live := {job.id for job in self._jobs().values() if not job.ending}:
            if time.monotonic() > deadline:
                raise QueueError(
                    f"The jobs {', '.join(sorted(live))} are still queued. Run `cancel` again."
                )
            if live - asked:
                with suppress(QueueError):  # one may just have ended
                    self.queue.cancel(sorted(live - asked))
            asked |= live
            time.sleep(0.5)
        self.poll(tasks)
        for firework in self._fireworks([task.ticket for task in tasks], state="READY"):
            self.pad.defuse_fw(firework["fw_id"])

    def close(self) -> None:
        self.pad.connection.close()
