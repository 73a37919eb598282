"""Runs the verification of a campaign's best candidates."""

import logging
from typing import Any

from perovflow.campaign.results import ranking, summarise
from perovflow.campaign.spaces.base import Space
from perovflow.execution.choice import AnyExecutor
from perovflow.records import Calculation, Verification
from perovflow.stores.database import Database
from perovflow.workflows.runner import Runner

log = logging.getLogger(__name__)


def _best(database: Database, top: int) -> list[Calculation]:
    table = ranking(database)
    ids = table["id"][table["feasible"]].head(top).tolist()
    if not ids and len(table):
        log.warning(
            "No candidate has every objective and meets the constraints, so none is verified."
        )
    return sorted(database.get(ids), key=lambda c: ids.index(c.id))


def _keep(database: Database, shown: object) -> None:
    """One by DFT is never replaced by one from a potential."""
    if isinstance(shown, Verification):
        stored = {each.candidate: each for each in database.findings().verifications}
        if shown.origin == "dft" or stored.get(shown.candidate, shown).origin != "dft":
            database.note(verifications=list((stored | {shown.candidate: shown}).values()))


def _say(ended: list[Calculation]) -> None:
    for c in (c for c in ended if c.attempts):
        log.info("%s, %s: %s", c.formula, c.variant or c.kind, c.state)


def verify_best(
    space: Space[Any], executor: AnyExecutor, database: Database, once: bool
) -> list[str]:
    """Use it while holding `database.driving`. Returns the ids of the candidates taken up."""
    campaign, study = space.campaign, space.campaign.verifying_study()
    if not (candidates := _best(database, campaign.verify.top)):
        return []
    with Runner(
        database, executor.open(database, study.engine), campaign.budget.core_hours
    ) as runner:
        for recipe in space.verification(candidates, study, database):
            runner.follow(study, recipe, lambda shown: _keep(database, shown))
        runner.advance()
        if runner.open_work:
            names = ", ".join(c.formula for c in candidates)
            log.info("Verifying %s with %s.", names, study.engine.label)
        runner.listener = _say
        if runner.run(once=once) and runner.waiting:
            log.warning(
                "The budget of core-hours has no room to verify the best, whose next step needs "
                "about %.2g more. Raise it, and `run`.",
                runner.account.estimate(runner.open_work),
            )
    summarise(database)
    return [c.id for c in candidates]
