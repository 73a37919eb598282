"""The loop: collect, fit, pick, submit."""

import logging
from collections import deque
from typing import TYPE_CHECKING

from perovflow.campaign.dispatch import Dispatcher
from perovflow.campaign.location import Where
from perovflow.campaign.picker import FIELDS, Picker
from perovflow.campaign.plan import Plan, Source, make_plan
from perovflow.campaign.progress import Progress
from perovflow.campaign.results import FAILURES, best, ranking
from perovflow.errors import InputError, PerovflowError
from perovflow.execution.choice import AnyExecutor
from perovflow.records import Calculation
from perovflow.settings import validated
from perovflow.stores.database import ADDRESS_FILE, Database

if TYPE_CHECKING:
    from pandas import DataFrame

log = logging.getLogger(__name__)

# This many failures in a row mean a broken set-up, which must not burn the budget.
FAILURES_IN_A_ROW = 10
OPEN = ["waiting", "running"]


class Driver:
    def __init__(self, plan: Plan, dispatcher: Dispatcher) -> None:
        self.plan, self.dispatcher, self.database = plan, dispatcher, dispatcher.database
        campaign, setup = plan.campaign, dispatcher.setup
        self.picker = Picker(campaign.space, plan.screened.passed, setup, campaign.seed)
        rows = self.database.rows([*FIELDS, "ended", "retried_at", "core_hours"])
        self.picker.learn(rows)
        self.imported = sum(row["kind"] == "imported" for row in rows)
        ours = [row for row in rows if row["setup"] == setup and row["kind"] == "candidate"]
        over = sorted(
            (row for row in ours if row["state"] not in OPEN), key=lambda row: row["ended"]
        )
        self.lately = deque(
            (r["state"] in FAILURES and not r["retried_at"] for r in over), FAILURES_IN_A_ROW
        )
        self.costs = deque(
            (r["core_hours"] for r in over if r["state"] == "done" and r["core_hours"]), 100
        )
        self.unreported = deque[Calculation]()
        self.most = max(
            len(ours), min(len(ours) + self.picker.left, campaign.budget.calculations or 10**9)
        )
        self.progress = Progress(
            self.most, len(over), next(iter(best(self.database, setup, 1)), None)
        )

    def _take_in(self, calculations: list[Calculation]) -> None:
        self.picker.learn(map(vars, calculations))
        for calculation in (c for c in calculations if c.setup == self.dispatcher.setup):
            self.unreported.append(calculation)
            if calculation.kind == "candidate":
                self.lately.append(calculation.state in FAILURES and not calculation.retried_at)
                if calculation.state == "done" and calculation.core_hours:
                    self.costs.append(calculation.core_hours)

    def _report(self) -> None:
        if self.plan.campaign.budget.core_hours and self.costs:
            self.progress.total = min(
                self.most, len(self.picker.taken) + max(self._affordable(), 0)
            )
        while self.unreported:
            self.progress.report(self.unreported.popleft(), len(self.dispatcher.running))

    @property
    def broken(self) -> bool:
        return sum(self.lately) == FAILURES_IN_A_ROW

    def _affordable(self) -> int:
        """How many more calculations the core-hours left would pay for."""
        limit, dispatcher = self.plan.campaign.budget.core_hours, self.dispatcher
        if limit is None:
            return dispatcher.free
        left = limit - dispatcher.core_hours
        if not self.costs:  # a rule of thumb: allow for its being ten times too low, yet begin
            each = 10 * self.plan.campaign.engine.core_seconds(self.plan.atoms[1]) / 3600
            return max(int(left > 0), int(left / each)) - len(dispatcher.running)
        return int(left * len(self.costs) / sum(self.costs)) - len(dispatcher.running)

    def _refill(self) -> bool:
        """Fills the free slots. Returns whether to call again: a pick may be done already."""
        campaign, dispatcher, picker = self.plan.campaign, self.dispatcher, self.picker
        dispatcher.submit(self._affordable())
        count = min(dispatcher.free, self._affordable())
        if campaign.budget.calculations:
            count = min(count, campaign.budget.calculations - len(picker.taken))
        if count <= 0 or self.broken:
            return False
        if (imported := self.database.count(kind="imported")) != self.imported:
            self.imported = imported
            picker.learn(self.database.rows(FIELDS, kind="imported"))
        picker.bar(dispatcher.unavailable())
        new = [
            dispatcher.new.of_formula(
                "candidate", pick.perovskite, campaign.cell.units(pick.perovskite)
            ).updated(prediction=pick.prediction)
            for pick in picker.pick(count)
        ]
        picker.learn(map(vars, new))
        self._take_in(dispatcher.add(new))
        return bool(new)

    def step(self, pick: bool = True) -> None:
        self._take_in(self.dispatcher.collect())
        while pick and self._refill():
            pass
        self.dispatcher.advance()
        self._report()

    def run(self, once: bool, stops: int) -> None:
        dispatcher = self.dispatcher
        self.step()
        self.progress.begin(len(dispatcher.running))
        while dispatcher.running and not (once and dispatcher.executor.outlives_driver):
            dispatcher.executor.wait()
            if self.database.campaign().stops != stops:
                log.warning("Stopped by `cancel`.")
                return
            self.step(pick=not once)
        hopeless = self.lately and all(self.lately) and not self.picker.results
        if (self.broken or (hopeless and not once)) and not dispatcher.running:
            last = self.database.find("-ended", 1, setup=dispatcher.setup, state=FAILURES)[0]
            raise PerovflowError(
                f"Stopped, because the last {len(self.lately)} calculations all failed. The last "
                f"cause: {last.cause}. Mend that, then use `retry` and `run`."
            )
        if barred := dispatcher.unavailable():
            log.warning(
                "The references of %s did not finish, so their compounds have no formation energy "
                "and are not picked. `status` gives the cause, and `retry` tries again.",
                ", ".join(sorted(barred)),
            )


def _begin(plan: Plan, database: Database) -> None:
    before, engine = database.campaign(), plan.campaign.engine
    if before.setup and before.setup != plan.campaign.setup:
        log.warning(
            "The engine or cell settings have changed. Earlier results stay and guide the picks, "
            "but are not ranked with the new ones, and the budget of calculations counts anew."
        )
    latest = {
        "directory": str(database.directory),
        "settings": plan.campaign.model_dump(mode="json"),
        "setup": plan.campaign.setup,
        "engine": engine.label,
        "candidates": plan.candidates,
    }
    database.save_campaign(before.model_copy(update=latest))
    database.save([c.updated(state="waiting") for c in database.find(state="cancelled")])


def run(
    campaign: Source,
    directory: Where | None = None,
    once: bool = False,
    workers: int | None = None,
    site: Source | None = None,
) -> "DataFrame":
    """Runs or resumes a campaign, and returns its results, the lowest first.

    `once` takes one step: it collects, picks and submits. With local workers it waits for those.
    """
    plan = make_plan(campaign, directory, site)
    if plan.directory is None:
        raise InputError("A campaign that is not in a file needs a directory to run in.")
    engine, settings = plan.campaign.engine, plan.campaign.executor
    workers = plan.workers if workers is None else workers
    if workers is not None:
        settings = validated(AnyExecutor, settings.with_workers(workers))
    # Later a full queue may refuse a trial, and must not keep results from being collected.
    if not (plan.directory / ADDRESS_FILE).exists():
        plan.try_out()
    with Database.create(plan.directory, plan.campaign.store) as database:
        stops = database.campaign().stops
        with database.driving(wait=not once) as mine:
            if mine and database.campaign().stops == stops:
                log.info("%s\nFolder:     %s", plan, plan.directory)
                with Dispatcher(
                    database, engine, settings.open(database, engine), plan.campaign.setup
                ) as dispatcher:
                    _begin(plan, database)
                    Driver(plan, dispatcher).run(once, stops)
        return ranking(database)
