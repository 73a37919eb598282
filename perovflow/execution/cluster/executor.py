"""Packs ready steps into jobs, and compares the ledger with the queue at every poll.

Compute nodes work in the campaign's folder, and never open its store. The driver keeps nothing
between polls, and can be killed in any of them.
"""

import logging
import os
import secrets
import shutil
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from perovflow.engines.base import Engine
from perovflow.engines.choice import load_engine
from perovflow.execution.base import Ended, is_potential
from perovflow.execution.cluster.launches import claim
from perovflow.execution.cluster.ledger import Jobs, Ledger, Ready
from perovflow.execution.cluster.losses import JOB_ID_FILE, REFUSAL_FILE, job_id
from perovflow.execution.cluster.queues import QUEUES, QueueError
from perovflow.execution.cluster.scripts import SCRIPT, job_script
from perovflow.execution.cluster.settings import Queued, Request
from perovflow.files import write_whole
from perovflow.records import Task, now
from perovflow.stores.database import Database

log = logging.getLogger(__name__)

CANCEL_SECONDS = 90
PASSING_FOR = timedelta(days=3)
CLUSTERS_FILE = "clusters.txt"  # the other clusters, or PBS servers, that jobs have gone to
POTENTIAL_SHARE = 4  # beside DFT, the potential's own calculations get one job in so many


class ClusterExecutor:
    outlives_driver = True

    def __init__(
        self, settings: Queued, ledger: Ledger, database: Database, engine: Engine
    ) -> None:
        self.settings, self.ledger, self.database = settings, ledger, database
        self.name, self.max_attempts = settings.type, settings.max_attempts
        self.queue, self.runs_dft = QUEUES[settings.scheduler], engine.origin == "dft"
        packs = (r.pack or 1 for r in settings.resources if r.step != ("prerelax",))
        self.slots = settings.max_queued * max(packs, default=1)
        self.potential_jobs = max(1, settings.max_queued // POTENTIAL_SHARE)
        pack = settings.request("prerelax", 0, parallel=False).pack
        self.potential_slots = self.potential_jobs * pack * self.runs_dft
        self.cancelled: set[str] = set()
        secret = getattr(database.address.store, "password_env", None)
        self.environment = {name: value for name, value in os.environ.items() if name != secret}

    @contextmanager
    def _or_next_time(self) -> Iterator[None]:
        try:
            with self.ledger.or_next_time():
                yield
        except QueueError as error:
            log.warning("The queue does not answer (%s); trying again at the next poll.", error)

    def _clusters(self) -> set[str]:
        file = self.ledger.folder / CLUSTERS_FILE
        return set(file.read_text().split()) if file.is_file() else set()

    def _jobs(self) -> Jobs:
        """This campaign's, by the name that each was given, even if it has another now."""
        found, key = {}, self.database.key
        for cluster in ["", *self._clusters()]:
            for job in self.queue.jobs(cluster):
                folder = Path(job.folder)
                if folder.name.startswith(key) and job_id(folder) == job.id:
                    found[folder.name] = job
                elif job.name.startswith(key):
                    found[job.name] = job
        return found

    def _job_folder(self, name: str) -> Path:
        return self.ledger.folder / name[-2:] / name

    def _prefix(self, aside: bool) -> str:
        """A job's name says if it holds the potential's own calculations, beside DFT."""
        return f"{self.database.key}-{'p' * aside}"

    def submit(self, tasks: list[Task]) -> None:
        with self._or_next_time():
            self.ledger.add(tasks)

    def _allocate(self, request: Request, steps: list[Ready], aside: bool) -> bool:
        """Returns False if the queue takes no more for now."""
        (folder := self._job_folder(self._prefix(aside) + secrets.token_hex(4))).mkdir(parents=True)
        launches = self.ledger.reserve(steps, folder)
        (folder / SCRIPT).write_text(
            job_script(self.settings, request, len(steps), folder), encoding="utf-8"
        )
        try:
            number = self.queue.submit(folder / SCRIPT, request.inherited(self.environment))
        except QueueError as error:
            log.warning("The queue refused a job: %s", words := request.refusal(str(error)))
            if not error.passing or self._note_refusal(str(error)) > PASSING_FOR:
                (folder / REFUSAL_FILE).write_text(words, encoding="utf-8")
                return True
            # A submission that timed out may have arrived. Whoever claims first decides.
            if all([claim(launch) for launch in launches]):  # noqa: C419
                self.ledger.take_back(launches)
                shutil.rmtree(folder)
            return False
        if (cluster := number.partition(";")[2]) and cluster not in (known := self._clusters()):
            write_whole(self.ledger.folder / CLUSTERS_FILE, "\n".join([*known, cluster]))
        (folder / JOB_ID_FILE).write_text(number)
        self.ledger.submitted(launches, number)
        self._note_refusal("")
        return True

    def _note_refusal(self, words: str) -> timedelta:
        """Keeps it for `status`, and returns how long the queue has been refusing."""
        record = self.database.campaign()
        since = (record.refused_since or now()) if words else ""
        if (record.refusal, record.refused_since) != (words, since):
            self.database.save_campaign(
                record.model_copy(update={"refusal": words, "refused_since": since})
            )
        return datetime.now(UTC) - datetime.fromisoformat(since or now())

    def _packs(self, steps: list[Ready]) -> list[tuple[Request, list[Ready], bool]]:
        """The jobs that would take them: DFT's first, and among those the oldest."""
        # The campaign's own engine may be DFT although this executor's, a verification's, is not.
        stored = self.database.campaign().settings.get("engine", {}).get("name", "potential")
        of_dft, groups = self.runs_dft or stored != "potential", defaultdict(list)
        for ready in sorted(steps, key=lambda ready: ready.number):
            task = ready.task
            request = self.settings.request(
                "prerelax" if of_dft and is_potential(task) else ready.step,
                len(task.start.geometry.symbols),
                load_engine(task.engine).parallel,
                task.time_factor,
            )
            groups[request, self.runs_dft and is_potential(task)].append(ready)
        packs = [
            (request, group[k : k + request.pack], aside)
            for (request, aside), group in groups.items()
            for k in range(0, len(group), request.pack)
        ]
        return sorted(packs, key=lambda pack: (pack[2], pack[1][0].number))

    def advance(self, tasks: list[Task]) -> None:
        """Queues the steps that are ready, as far as the cap allows."""
        with self._or_next_time():
            if not (steps := self.ledger.ready(tasks)):
                return
            live = [name for name, job in self._jobs().items() if not job.ending]
            room = self.settings.max_queued - len(live)
            share = self.potential_jobs - sum(name.startswith(self._prefix(True)) for name in live)
            for request, pack, aside in self._packs(steps)[: max(room, 0)]:
                share -= aside
                if (aside and share < 0) or not self._allocate(request, pack, aside):
                    break

    def _remove_stuck(self, jobs: Jobs) -> None:
        stuck = {name: job for name, job in jobs.items() if job.stuck}
        for name, job in stuck.items():
            with suppress(FileNotFoundError):
                refusal = f"it can never start ({job.said})"
                (self._job_folder(name) / REFUSAL_FILE).write_text(refusal, encoding="utf-8")
        self.queue.cancel([job.id for job in stuck.values()])

    def poll(self, tasks: list[Task]) -> dict[str, Ended]:
        with self._or_next_time():
            # The queue first: the files of a job that had ended by then are final.
            self._remove_stuck(jobs := self._jobs() if tasks else {})
            ended = self.ledger.reconcile(tasks, jobs)
            for ticket in self.cancelled & ended.keys():
                ended[ticket] = replace(
                    ended[ticket], ending="interrupted", cause="cancelled by the user"
                )
            return ended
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
            with suppress(QueueError):  # one may just have ended
                self.queue.cancel(sorted(live - asked))
            asked |= live
            time.sleep(0.5)
        self.poll(tasks)
        self.ledger.call_off(tasks)

    def close(self) -> None:
        self.ledger.close()
