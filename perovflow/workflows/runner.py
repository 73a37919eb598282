"""Runs recipes against a store and an executor: record, submit, collect, try again.

Every change is in the store before anything depends on it, so this can die at any line. The next
runner begins each recipe again, and finds its finished calculations there.
"""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar

from perovflow.engines.choice import load_engine
from perovflow.errors import InputError
from perovflow.execution.base import Executor
from perovflow.execution.outcomes import restore_outcomes
from perovflow.records import FAILURES, Attempt, Calculation, now
from perovflow.stores.database import Database
from perovflow.workflows import costs
from perovflow.workflows.attempts import settled, task_of
from perovflow.workflows.costs import Account, Work
from perovflow.workflows.derived import save_results
from perovflow.workflows.recipes import NoResult, Recipe
from perovflow.workflows.study import Study

log = logging.getLogger(__name__)

T = TypeVar("T")


@dataclass(eq=False)
class _Follower:
    """A recipe under way."""

    study: Study
    recipe: Recipe[Any]
    then: Callable[[Any], object]
    wanted: list[str] | None = None  # the ids of its present stage
    awaited: set[str] = field(default_factory=set)  # those not ended, with their references


class Runner:
    """Use it only while holding `database.driving`.

    It submits only what a recipe has asked for, so work that nobody wants any more stays undone.
    With `retry`, a calculation that failed in an earlier run is tried again.
    """

    def __init__(
        self,
        database: Database,
        executor: Executor,
        core_hours: float | None = None,
        retry: bool = False,
    ) -> None:
        self.database, self.executor = database, executor
        self.references = database.find(kind="reference")
        self.running = {c.id: c for c in database.find(state="running")}
        # Local workers end with their driver. Any other executor's jobs may still be running.
        if {c.attempts[-1].executor for c in self.running.values()} - {executor.name, "local"}:
            raise InputError(
                "This campaign has jobs in a queue, which would be computed twice. Run it with "
                "the executor or site file that queued them, or `cancel` it first."
            )
        self.account = Account(core_hours, database.core_hours())
        if core_hours:
            self.account.learn(database.rows(costs.FIELDS, state="done"))
        self.waiting: dict[str, Calculation] = {}  # asked for, in the order of asking
        self.ahead = 0  # calculations to hand over beyond the slots, to be there when one is free
        self.listener: Callable[[list[Calculation]], object] = lambda ended: None
        self._reopened = ["cancelled", *FAILURES * retry]
        self._stops = database.campaign().stops
        self._work: dict[str, Work] = {}  # of each open calculation that has been asked for
        self._asked: set[str] = set()
        self._ready: list[_Follower] = []
        self._followers: dict[str, list[_Follower]] = defaultdict(list)

    def follow(
        self, study: Study, recipe: Recipe[T], then: Callable[[T | NoResult], object] = id
    ) -> None:
        """Takes a recipe on. `then` gets its value, or the NoResult that it raised."""
        self._ready.append(_Follower(study, recipe, then))

    @property
    def busy(self) -> bool:
        """Whether anything that was asked for is running."""
        return not self._work.keys().isdisjoint(self.running)

    @property
    def free(self) -> int:
        """Slots that neither run anything nor are waited for."""
        return max(0, self._room(False) - sum(not self._is_aside(c) for c in self.waiting.values()))

    def _is_aside(self, calculation: Calculation) -> bool:
        """Beside DFT the potential has slots of its own, so that neither waits for the other."""
        return bool(self.executor.potential_slots) and calculation.origin == "potential"

    def _room(self, aside: bool) -> int:
        slots = self.executor.potential_slots if aside else self.executor.slots + self.ahead
        return slots - sum(self._is_aside(c) == aside for c in self.running.values())

    @property
    def open_work(self) -> list[Work]:
        return list(self._work.values())

    def record(self, calculations: list[Calculation]) -> list[Calculation]:
        """Saves them with all that is derived from them, and tells the listener what has ended."""
        if calculations and self.database.count(kind="reference") != len(self.references):
            self.references = self.database.find(kind="reference")  # `import` has added some
        saved = save_results(self.database, calculations, self.references)
        self.references = list(
            {c.id: c for c in self.references + saved if c.kind == "reference"}.values()
        )
        if over := [c for c in saved if c.ended]:
            self.listener(over)
        return saved

    def _reused(self, calculation: Calculation) -> Calculation:
        """With the result of any campaign of the store that has finished it."""
        calculation = calculation.updated(campaign=self.database.key, created=now())
        if (twin := self.database.done_anywhere(calculation.id)) is None:
            return calculation
        kept = {"state": "done", "energy": twin.energy, "outcomes": twin.outcomes, "ended": now()}
        folder = Path(self.database.campaign(twin.campaign).directory, twin.folder)
        origin = twin.reused_from or twin.campaign
        return calculation.updated(**kept, folder=str(folder), reused_from=origin)

    def _ask(self, wanted: Iterable[Calculation]) -> None:
        """Records what is new, and queues all that has not ended."""
        new = {c.id: c for c in wanted if c.id not in self._asked}
        self._asked.update(new)
        stored = {c.id: c for c in self.database.get(list(new))}
        changed = [self._reused(c) for c in new.values() if c.id not in stored]
        changed += [c.reopened() for c in stored.values() if c.state in self._reopened]
        stored |= {c.id: c for c in self.record(changed)}
        for c in (c for c in new.values() if not stored[c.id].ended):
            self._work[c.id] = Work.of(c, load_engine(c.settings))
            if c.id not in self.running:
                # With today's incidental settings: a retry may come with another command.
                self.waiting[c.id] = stored[c.id].updated(settings=c.settings)

    def _next_stage(self, follower: _Follower) -> list[Calculation] | None:
        """What the recipe asks for next; None once it has ended."""
        try:
            if follower.wanted is None:
                return next(follower.recipe)
            found = {c.id: c for c in self.database.get(follower.wanted)}
            return follower.recipe.send([found[name] for name in follower.wanted])
        except StopIteration as end:
            follower.then(end.value)
        except NoResult as cause:
            follower.then(cause)
        return None

    def advance(self) -> None:
        """Takes every recipe as far as the results so far allow."""
        while self._ready:
            followers, self._ready, stages = self._ready, [], {}
            for follower in followers:
                if (wanted := self._next_stage(follower)) is not None:
                    follower.wanted = [c.id for c in wanted]
                    stages[follower] = follower.study.references(wanted, self.references) + wanted
            self._ask(c for stage in stages.values() for c in stage)
            for follower, stage in stages.items():
                follower.awaited = {c.id for c in stage if c.id in self._work}
                for name in follower.awaited:
                    self._followers[name].append(follower)
                self._ready += [follower] * (not follower.awaited)

    def _affordable(self) -> list[Calculation]:
        """Those that wait, as far as the slots and the core-hours go."""
        account, chosen = self.account, list[Calculation]()
        room, left = {aside: self._room(aside) for aside in (False, True)}, account.left
        if limited := math.isfinite(left):
            left -= account.estimate(w for name, w in self._work.items() if name in self.running)
        for calculation in self.waiting.values():
            if max(room.values()) <= 0:
                break
            work, aside = self._work[calculation.id], self._is_aside(calculation)
            cost = account.estimate([work]) if limited else 0
            # The only way to learn what one costs is to run it, and then it runs alone.
            first = limited and left > 0 and not (account.is_timed(work) or chosen or self.busy)
            if room[aside] > 0 and (cost <= left or first):
                chosen.append(calculation)
                room[aside], left = room[aside] - 1, left - cost
        return chosen

    def submit(self) -> None:
        handed = []
        for calculation in self._affordable():
            attempts = [
                *calculation.attempts,
                Attempt(submitted=now(), executor=self.executor.name),
            ]
            handed.append(calculation.updated(state="running", attempts=attempts))
            del self.waiting[calculation.id]
        self.database.save(handed)
        self.running |= {c.id: c for c in handed}
        tasks = [task_of(c, self.database.directory) for c in handed]
        for task, calculation in zip(tasks, handed, strict=True):
            restore_outcomes(task, calculation.outcomes)
        self.executor.submit(tasks)

    def collect(self) -> None:
        """Records what has ended, and wakes the recipes that waited for it."""
        tasks = [task_of(c, self.database.directory) for c in self.running.values()]
        ended, changed = self.executor.poll(tasks), []
        for task in (task for task in tasks if task.ticket in ended):
            before = self.running.pop(task.id)
            after = settled(before, ended[task.ticket], self.database, self.executor.max_attempts)
            self.account.spent += after.core_hours - before.core_hours
            changed.append(after)
            if not after.ended and after.attempts[-1].ending != "interrupted":
                log.warning("%s will be tried again: %s", after.formula, after.attempts[-1].cause)
        self.account.learn(map(vars, changed))
        self.record(changed)
        for calculation in (c for c in changed if c.id in self._work):
            if not calculation.ended:
                self.waiting = {calculation.id: calculation} | self.waiting
                continue
            del self._work[calculation.id]
            for follower in self._followers.pop(calculation.id, ()):
                follower.awaited.remove(calculation.id)
                self._ready += [follower] * (not follower.awaited)

    def run(self, refill: Callable[[], bool] = bool, once: bool = False) -> bool:
        """Polls until nothing that was asked for can run. False if it has left work running.

        `refill` is called after each poll, and again for as long as it says that it has added
        recipes. With `once` it does not wait for a queue.
        """
        while True:
            self.collect()
            self.advance()
            self.submit()
            while refill():
                self.advance()
                self.submit()
            self.executor.advance(
                [task_of(c, self.database.directory) for c in self.running.values()]
            )
            if not self.busy or (once and self.executor.outlives_driver):
                return not self.busy
            self.executor.wait()
            if self.database.campaign().stops != self._stops:
                log.warning("Stopped by `cancel`.")
                return False

    def cancel_unwanted(self, setup: str) -> None:
        """Marks what an earlier run left waiting and no recipe has asked for since."""
        left = self.database.find(setup=setup, state="waiting")
        unwanted = (c for c in left if c.id not in self._asked and c.kind != "verification")
        self.database.save([c.updated(state="cancelled") for c in unwanted])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Ends what cannot outlive the driver, and keeps whatever had just finished."""
        self.executor.close()
        if not self.executor.outlives_driver:
            # From the store: an interrupt may have fallen between a write and its bookkeeping.
            self.running = {c.id: c for c in self.database.find(state="running")}
            self.listener, self._work = lambda ended: None, {}
            self.collect()
