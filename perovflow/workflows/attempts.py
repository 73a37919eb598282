"""A calculation's attempts: the task that an executor gets, and the record once that has ended."""

from pathlib import Path

from perovflow.execution.base import Ended
from perovflow.execution.outcomes import outcomes
from perovflow.records import Attempt, Calculation, Ending, Task, now
from perovflow.stores.database import Database

MORE_TIME = 2  # the factor on an attempt's time, after one that ran out of it
UNFINISHED: dict[str, Ending] = {"cut_short": "out_of_time", "not_started": "crashed"}


def _time_factor(attempts: list[Attempt]) -> float:
    """Grows after each overrun, until the queue refuses so long a job; then it steps back."""
    factor = 1.0
    for attempt in attempts:
        if attempt.ending == "refused" and factor > 1:
            return factor / MORE_TIME
        factor *= MORE_TIME if attempt.ending == "out_of_time" else 1
    return factor


def task_of(calculation: Calculation, directory: Path) -> Task:
    assert calculation.start is not None
    return Task(
        directory=directory,
        campaign=calculation.campaign,
        id=calculation.id,
        formula=calculation.formula,
        attempt=len(calculation.attempts),
        engine=calculation.settings,
        start=calculation.start,
        time_factor=_time_factor(calculation.attempts),
    )


def settled(
    calculation: Calculation, ended: Ended, database: Database, max_attempts: int
) -> Calculation:
    """The calculation after its attempt. What the steps left counts for more than how it ended."""
    steps, complete = outcomes(task_of(calculation, database.directory), database)
    last, number = calculation.attempts[-1], len(calculation.attempts)
    fresh = sum(step.seconds for step in steps if Path(step.folder).name.startswith(f"{number}-"))
    ending, cause = ended.ending, ended.cause
    if complete:
        ending, cause = UNFINISHED.get(steps[-1].state, "finished"), steps[-1].cause
    elif ending == "finished":
        ending, cause = "crashed", "it ended without leaving a result"
    cost = ended.core_hours or fresh / 3600
    attempt = last.model_copy(update={"ending": ending, "cause": cause, "core_hours": cost})
    attempts, spent = [*calculation.attempts[:-1], attempt], calculation.core_hours + cost
    calculation = calculation.updated(attempts=attempts, outcomes=steps, core_hours=spent)
    if ending == "finished":
        energy = steps[-1].energy if steps[-1].state == "done" else None
        return calculation.updated(state=steps[-1].state, cause=cause, energy=energy, ended=now())
    tries = sum(a.ending != "interrupted" for a in attempts[calculation.retried_at :])
    if ending != "hung" and tries < max_attempts:
        return calculation.updated(state="waiting")
    after = f" (attempt {tries} of {max_attempts})" if tries > 1 else ""
    return calculation.updated(state="failed", cause=cause + after, ended=now())
