"""The loop of any campaign: collect, fit, pick, submit."""

import logging
import math
import time
from collections import deque
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from perovflow.campaign.plan import Plan
from perovflow.campaign.progress import Progress
from perovflow.campaign.results import ranking, summarise
from perovflow.campaign.selection.history import Pick
from perovflow.campaign.selection.picker import FIELDS, Picker
from perovflow.errors import PerovflowError
from perovflow.execution.local import LocalExecutor
from perovflow.properties.base import Property
from perovflow.properties.following import follow_property
from perovflow.records import FAILURES, Calculation, now
from perovflow.thermo.heights import Row
from perovflow.workflows.costs import Work
from perovflow.workflows.recipes import ended
from perovflow.workflows.runner import Runner
from perovflow.workflows.study import Study

log = logging.getLogger(__name__)

# This many failures in a row mean a broken set-up, which must not burn the budget.
FAILURES_IN_A_ROW = 10
RANKING_SHARE = 1 / 20  # of the driver's time, at most, goes to ranking for the progress lines
LEFT_THE_SPACE = "it is no longer among the campaign's candidates"


def _has_failed(row: Row) -> bool:
    return row["state"] in FAILURES and not row["retried_at"]


class Loop:
    """Each pick is a recipe: its own calculation, and then those of the properties aimed at."""

    def __init__(self, plan: Plan, runner: Runner) -> None:
        self.plan, self.runner, self.database = plan, runner, runner.database
        self.space, self.study, campaign = plan.space, plan.space.study, plan.campaign
        self.budget, self.goal, self.properties = (
            campaign.budget,
            campaign.goal,
            campaign.properties,
        )
        self.picker, self.once = Picker(self.space), False
        self.picking, self.idle, self.short_of_hours = True, True, False
        rows = self.database.rows([*FIELDS, "ended", "retried_at"])
        self.space.learn(rows, self.database)
        self.picker.learn(rows)
        self._imported = sum(row["kind"] == "imported" for row in rows)
        self._unfinished: dict[str, set[str]] = {}  # by candidate, the properties under way
        self._reserved: dict[str, list[Work]] = {}  # by candidate, what its properties will need
        self._news, self._ranked, self._closed = deque[Calculation](), (0.0, 0.0), False
        ours = [
            row for row in rows if (row["kind"], row["setup"]) == ("candidate", self.study.setup)
        ]
        over = sorted((row for row in ours if row["ended"]), key=lambda row: row["ended"])
        self.lately = deque(map(_has_failed, over), FAILURES_IN_A_ROW)
        most = min(len(self.picker.taken) + self.picker.left, self.budget.calculations or math.inf)
        first, shown = next(iter(campaign.quantities.items()))
        self.progress = Progress(
            max(len(self.picker.taken), int(most)), len(over), first, shown.unit
        )
        runner.listener = self._take_in
        self.space.begin(runner)
        self._resume(ours)

    def _resume(self, rows: list[dict[str, Any]]) -> None:
        """Takes up what an earlier run left open, but for candidates that have left the space."""
        done = [row for row in rows if row["state"] == "done"]
        wanted = {name for each in self.properties for name in each.due(done, self.study)}
        wanted |= {row["id"] for row in done if row["e_form"] is None}
        wanted |= {row["id"] for row in rows if not row["ended"]}
        for c in sorted(self.database.get(sorted(wanted)), key=lambda c: c.created):
            if self.space.member(vars(c)) in self.picker.taken:
                self._follow(self.study.renewed(c), resumed=bool(c.ended))
            else:
                self.database.save([c.updated(state="cancelled", cause=LEFT_THE_SPACE)])
        if self.picker.potential:
            study, ids = Study(self.picker.potential), sorted(self.picker.shortlisted)
            self.runner.follow(study, ended(*map(study.renewed, self.database.get(ids))))

    def _follow(self, candidate: Calculation, resumed: bool = False) -> None:
        def computed(results: Any) -> None:
            (compound,), due = results, list[Property]()
            if compound.e_form is not None:
                due = [p for p in self.properties if p.due([vars(compound)], self.study)]
            self._reserved.pop(compound.id, None)
            self._unfinished[compound.id] = {"", *(each.name for each in due)}
            for each in due:
                follow_property(self.runner, self.study, each, compound, partial(finish, each.name))
            finish("", compound)

        def finish(name: str, compound: Calculation) -> None:
            self._unfinished[compound.id].remove(name)
            if not self._unfinished[compound.id] and not resumed:
                self.lately.append(_has_failed(vars(compound)))
                self._news.append(compound)

        self.runner.follow(self.study, ended(candidate), computed)

    def _take_in(self, calculations: list[Calculation]) -> None:
        calculations = self.space.settled(calculations, self.runner)
        self.picker.learn(map(vars, calculations))
        quiet = ("candidate", "shortlist", "vacancy", "property")
        for c in (c for c in calculations if c.setup == self.study.setup and self.progress.timing):
            if c.kind not in quiet or (c.kind != "candidate" and c.state != "done"):
                self._news.append(c)

    def _value(self, calculation: Calculation) -> float | None:
        """Of the first objective. A result of another engine, such as a search, has none."""
        name, hull = self.progress.quantity, self.space.hull
        if calculation.engine != self.study.engine.label:
            return None
        if name == "e_above_hull" and hull and calculation.sites and hull.meets(vars(calculation)):
            counts, e_form = calculation.geometry.counts, np.array([calculation.e_form])
            (height,) = hull.heights([counts], e_form, exact=False).values
            return None if np.isnan(height) else float(height)
        return (calculation.properties | {"e_form": calculation.e_form}).get(name)

    def _note(self, last: bool = False) -> tuple[str, float] | None:
        """Leaves the leaders for `status`, and returns the best, if there is time to rank."""
        (when, took), began = self._ranked, time.monotonic()
        if not last and began < when + took / RANKING_SHARE:
            return None
        found = {
            "left_to_find": self.picker.left_to_find,
            "sources": self.picker.source_statements(),
        }
        self.database.note(**{name: value for name, value in found.items() if value is not None})
        leaders = summarise(self.database).leaders
        self._ranked = time.monotonic(), time.monotonic() - began
        best = leaders[0] if leaders and leaders[0]["feasible"] else {}
        value = best.get(self.progress.quantity)
        return None if value is None else (best["formula"], value)

    def _report(self) -> None:
        """The best is named only as the ranking has it at that moment."""
        last = not self.runner.busy and len(self.picker.taken) >= self.progress.total
        best = self._note(last) if self._news else None
        while self._news:
            c = self._news.popleft()
            running, counts = len(self.runner.running), c.kind == "candidate"
            self.progress.report(c, running, self._value(c), counts, best)

    @property
    def broken(self) -> bool:
        return sum(self.lately) == FAILURES_IN_A_ROW

    @property
    def exhausted(self) -> bool:
        """Whether too little is left to find."""
        left, least = self.picker.left_to_find, self.budget.left_to_find
        return left is not None and least is not None and left < least

    def _affords(self, promised: list[Work], pick: Pick) -> bool:
        """Whether the core-hours left pay for this pick with all that its properties need.

        The first is always tried, since only that tells what a calculation costs here.
        """
        account, compound = self.runner.account, self.space.compound(pick.member)
        if math.isinf(account.limit):
            return True
        own = Work(self.study.engine, "candidate", compound[1])
        more = [work for each in self.properties for work in each.work([compound], self.study)]
        first = account.left > 0 and not (promised or account.is_timed(own))
        self.short_of_hours = not first and account.estimate([*promised, own, *more]) > account.left
        promised += [own, *more] * (not self.short_of_hours)
        return not self.short_of_hours

    def _candidate(self, pick: Pick) -> Calculation:
        guesses = {
            name: pick.predictions[name] for name in pick.informed if name in pick.predictions
        }
        made = self.space.calculation(pick.member, self.study, "candidate")
        if self.budget.core_hours:
            compounds = [self.space.compound(pick.member)]
            self._reserved[made.id] = [
                w for p in self.properties for w in p.work(compounds, self.study)
            ]
        return made.updated(
            prediction=guesses.pop("e_form", None), predictions=guesses, created=now()
        )

    def _shortlisted(self, results: Any) -> None:
        """The listener does not hear of those that an earlier run had finished."""
        self.picker.learn(map(vars, results))

    def _pick(self, count: int) -> bool:
        """Asks for the next candidates, or first for the potential's shortlist of them."""
        picker, runner = self.picker, self.runner
        if (imported := self.database.count(kind="imported")) != self._imported:
            self._imported, rows = imported, self.database.rows(FIELDS, kind="imported")
            self.space.learn(rows)
            picker.learn(rows)
        picker.bar(self.study.unavailable(runner.references))
        if picker.shortlisted:
            return False
        if picker.potential and (members := picker.shortlist(count)):
            study = Study(picker.potential)
            wanted = [
                self.space.calculation(m, study, "shortlist").updated(created=now())
                for m in members
            ]
            picker.learn(map(vars, wanted))
            runner.follow(study, ended(*wanted), self._shortlisted)
            return True
        promised = [*runner.open_work, *(w for works in self._reserved.values() for w in works)]
        new = [self._candidate(p) for p in picker.pick(count, 0, partial(self._affords, promised))]
        picker.learn(map(vars, new))
        for candidate in new:
            self._follow(candidate)
        self.picking = not (self.once and new)
        return bool(new)

    def _refill(self) -> bool:
        """Fills the free slots. Returns whether it has asked for anything."""
        runner, executor = self.runner, self.runner.executor
        self._report()
        # A pick is slow beside a potential's relaxation, so each worker has its next in hand.
        # One worker alone waits, and so makes the same picks however long they take.
        cheap = self.study.engine.origin == "potential" and isinstance(executor, LocalExecutor)
        if cheap and executor.slots > 1 and self.progress.results and not self.once:
            runner.ahead = max(0, min(executor.slots, self.plan.at_once - executor.slots))
        count = min(runner.free, (self.budget.calculations or 10**9) - len(self.picker.taken))
        going = self.picking and self.space.ready and not (self.broken or self.exhausted)
        if going and count > 0 and self._pick(count):
            return True
        self.idle = self.idle and not runner.busy
        if not self.progress.timing:
            self.progress.begin(len(runner.running))
        if runner.busy or self.broken or self._closed or not self.picking:
            return False
        self._closed, table = True, ranking(self.database)
        best = table.drop_duplicates("dopant") if "dopant" in table else table[:0]
        self.space.close(self.database.get(best["id"].tolist()), runner)
        return True

    def run(self, once: bool) -> bool:
        """Returns whether the campaign has come to its end, with a result."""
        self.once = once
        try:
            if not self.runner.run(self._refill, once):
                return False
        finally:
            with suppress(PerovflowError):
                self._note(last=True)
        self.runner.cancel_unwanted(self.study.setup)
        found = bool(self.database.count(setup=self.study.setup, kind="candidate", state="done"))
        if self.broken or (self.lately and all(self.lately) and not (found or once)):
            last = self.database.find("-ended", 1, setup=self.study.setup, state=FAILURES)[0]
            raise PerovflowError(
                f"Stopped, because the last {len(self.lately)} calculations all failed. The last "
                f"cause: {last.cause}. Mend that, then use `retry` and `run`."
            )
        self._explain()
        return (self.idle or not once) and found

    def _explain(self) -> None:
        """Says why the campaign has done less than its budget of calculations allows."""
        account, stopped = self.runner.account, ""
        if barred := self.study.unavailable(self.runner.references):
            log.warning(
                "The references of %s did not finish, so their compounds have no formation energy "
                "and are not picked. `status` gives the cause, and `retry` tries again.",
                ", ".join(sorted(barred)),
            )
        if self.exhausted:
            stopped = f"Stopped early: only {self.picker.left_to_find:.2g} more finds are expected."
        elif (waiting := len(self.runner.waiting)) or self.short_of_hours:
            stopped = (
                f"Stopped at the budget of core-hours: {account.spent:.3g} of "
                f"{self.budget.core_hours:g} are spent, and what is left for the search would not "
                "pay for "
            )
            stopped += (
                f"the {waiting} calculations that its candidates still need, about "
                f"{account.estimate(self.runner.open_work):.2g} core-hours. Raise it, and `run`."
                if waiting
                else "another candidate with all that it needs."
            )
        self.database.note(stopped=stopped)
        if stopped:
            log.warning("%s", stopped)
