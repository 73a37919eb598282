"""The ledger in FireWorks: a workflow for each attempt, with a firework for each step.

Rockets run offline: the driver reserves them, and learns of their ends from their folders. So
compute nodes need neither the database nor its password, and no rocket can leave a workflow
locked.
"""

import json
import logging
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fireworks import FWAction
from jobflow import JobStore
from jobflow.managers.fireworks import flow_to_workflow
from maggma.stores import MemoryStore
from pymongo.errors import PyMongoError

from perovflow.errors import StoreError
from perovflow.execution.base import Ended
from perovflow.execution.cluster.launches import FIREWORK_FILE, Report, claim
from perovflow.execution.cluster.launchpad import FOLDER, fworker, open_launchpad
from perovflow.execution.cluster.ledger import Jobs, Ready
from perovflow.execution.cluster.losses import given_up, is_over
from perovflow.execution.jobs import calculation_flow
from perovflow.execution.outcomes import keep_in_job_store
from perovflow.records import Task
from perovflow.stores.database import Database
from perovflow.stores.mongodb import is_outage

log = logging.getLogger(__name__)

LAUNCHED = ("RESERVED", "RUNNING")

Firework = dict[str, Any]


class FireWorksLedger:
    def __init__(self, database: Database) -> None:
        self.database, self.folder = database, database.directory / FOLDER
        self.pad, self.fworker = open_launchpad(database), fworker(database)
        # No job reads another's output from it. The driver copies outputs to the real JobStore.
        self.scratch = JobStore(MemoryStore(), additional_stores={"data": MemoryStore()})
        self.busy: set[str] = set()  # as of the last poll
        self.reserved: dict[Path, int] = {}  # the launch ids of the job that is being submitted

    @contextmanager
    def or_next_time(self) -> Iterator[None]:
        """An outage cuts the work off as a kill would, and the next poll mends it likewise."""
        try:
            yield
        except (PyMongoError, RuntimeError) as error:
            cause = error.__context__ if isinstance(error, RuntimeError) else error
            if not (isinstance(cause, Exception) and is_outage(cause)):
                raise StoreError(f"FireWorks: {error!s:.300}") from error
            log.warning("MongoDB does not answer; trying again at the next poll.")

    def _fireworks(self, tickets: list[str], **more: object) -> list[Firework]:
        fields = ["fw_id", "name", "state", "launches", "archived_launches", "spec.ticket"]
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

    def add(self, tasks: list[Task]) -> None:
        for task in tasks:
            workflow = flow_to_workflow(
                calculation_flow(task), self.scratch, name=f"{task.formula} {task.ticket}"
            )
            for firework in workflow.fws:
                firework.spec.update(ticket=task.ticket, _fworker=self.fworker.name)
            self.pad.add_wf(workflow)

    def ready(self, tasks: list[Task]) -> list[Ready]:
        by_ticket = {task.ticket: task for task in tasks if task.ticket not in self.busy}
        return [
            Ready(by_ticket[firework["spec"]["ticket"]], firework["name"], firework["fw_id"])
            for firework in self._fireworks(list(by_ticket), state="READY")
        ]

    def reserve(self, steps: list[Ready], job_folder: Path) -> list[Path]:
        self.reserved = {}
        for fw_id in (ready.number for ready in steps):
            launch = job_folder / str(fw_id)
            firework, launch_id = self.pad.reserve_fw(
                self.fworker, str(launch), host="queue", ip="-", fw_id=fw_id
            )
            if firework is not None:
                launch.mkdir()
                firework.to_file(str(launch / FIREWORK_FILE))
                (launch / "FW_offline.json").write_text(json.dumps({"launch_id": launch_id}))
                self.pad.add_offline_run(launch_id, fw_id, firework.name)
                self.reserved[launch] = launch_id
        return list(self.reserved)

    def submitted(self, launches: list[Path], job_id: str) -> None:
        for launch in launches:
            self.pad.set_reservation_id(self.reserved[launch], job_id)

    def take_back(self, launches: list[Path]) -> None:
        launch_ids = [self.reserved[launch] for launch in launches]
        for launch_id in launch_ids:
            self.pad.cancel_reservation(launch_id)
            archived = {"archived_launches": launch_id}
            self.pad.fireworks.update_one({"state": "READY"} | archived, {"$pull": archived})
        for collection in (self.pad.launches, self.pad.offline_runs):
            collection.delete_many({"launch_id": {"$in": launch_ids}})

    def _reconcile(
        self, task: Task, firework: Firework, launch: dict[str, Any], jobs: Jobs
    ) -> None:
        folder = Path(launch["launch_dir"])
        over, report = is_over(folder, jobs), Report.read(folder)
        if report and (over or firework["state"] == "RESERVED"):
            if over:
                keep_in_job_store(task, firework["name"], self.database)
            with warnings.catch_warnings(action="ignore"):
                self.pad.recover_offline(launch["launch_id"], ignore_errors=True)
            if not over:  # it may have ended since its report was read, and be complete now
                keep_in_job_store(task, firework["name"], self.database)
        elif report:
            self.pad.ping_launch(launch["launch_id"])  # or `lpad detect_lostruns` would fizzle it
        if over and self.pad.launches.find_one(
            {"launch_id": launch["launch_id"], "state": {"$in": LAUNCHED}}, ["_id"]
        ):
            ending, cause = given_up(folder, jobs)
            self.pad.complete_launch(
                launch["launch_id"], FWAction({"ending": ending, "_message": cause}), "FIZZLED"
            )
            self.pad.forget_offline(launch["launch_id"])

    def _still_running(self, fireworks: list[Firework], jobs: Jobs) -> set[str]:
        """The tickets with a live rocket that FireWorks has written off, as `lpad` can make it."""
        tickets = {
            n: fw["spec"]["ticket"]
            for fw in fireworks
            for n in fw["launches"] + fw["archived_launches"]
        }
        archived = {n for firework in fireworks for n in firework["archived_launches"]}
        found = set()
        for launch in self.pad.launches.find(
            {"launch_id": {"$in": list(tickets)}}, ["launch_id", "launch_dir", "state"]
        ):
            folder, number = Path(launch["launch_dir"]), launch["launch_id"]
            job = jobs.get(folder.parent.name)
            if job and not job.ending and (number in archived or launch["state"] == "FIZZLED"):
                claim(folder)
                if (report := Report.read(folder)) and report.status is None:
                    found.add(tickets[number])
        return found

    @staticmethod
    def _ended(fireworks: list[Firework], launches: dict[int, dict[str, Any]]) -> Ended | None:
        states = {firework["state"] for firework in fireworks}
        own = [launches[fw["fw_id"]] for fw in fireworks if fw["fw_id"] in launches]
        if states & {"READY", "PAUSED"} or any(launch["state"] in LAUNCHED for launch in own):
            return None
        spent = sum(
            r.core_hours for launch in own if (r := Report.read(Path(launch["launch_dir"])))
        )
        if fizzled := [launch for launch in own if launch["state"] == "FIZZLED"]:
            data = (fizzled[0].get("action") or {}).get("stored_data", {})
            trace = data.get("_exception", {}).get("_stacktrace", "").strip().rpartition("\n")[2]
            return Ended(
                data.get("ending", "crashed"), (trace or data.get("_message", ""))[:600], spent
            )
        if own and own[-1]["state"] == "COMPLETED" and states <= {"COMPLETED", "DEFUSED"}:
            return Ended("finished", core_hours=spent)
        if "FIZZLED" in states:
            return Ended("crashed", "FireWorks could not load or update its workflow", spent)
        if states & {"DEFUSED", "ARCHIVED"}:
            return Ended("cancelled", "its workflow was called off with lpad", spent)
        return Ended("interrupted", "its workflow was left half written", spent)

    def reconcile(self, tasks: list[Task], jobs: Jobs) -> dict[str, Ended]:
        by_ticket = {task.ticket: task for task in tasks}
        fireworks = self._fireworks(list(by_ticket))
        nodes = {"nodes": {"$in": [firework["fw_id"] for firework in fireworks]}}
        # Only a driver that died can have left a lock here.
        self.pad.workflows.update_many(nodes | {"locked": True}, {"$unset": {"locked": ""}})
        whole = {
            n for workflow in self.pad.workflows.find(nodes, ["nodes"]) for n in workflow["nodes"]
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
        fireworks, grouped = self._fireworks(list(by_ticket)), defaultdict(list)
        launches = self._launches(fireworks)
        for firework in fireworks:
            grouped[firework["spec"]["ticket"]].append(firework)
        self.busy = self._still_running(fireworks, jobs)
        return {
            t: end
            for t in by_ticket.keys() - self.busy
            if (end := self._ended(grouped[t], launches))
        }

    def call_off(self, tasks: list[Task]) -> None:
        for firework in self._fireworks([task.ticket for task in tasks], state="READY"):
            self.pad.defuse_fw(firework["fw_id"])

    def close(self) -> None:
        self.pad.connection.close()
