"""Runs the verification of a campaign's best candidates."""

import logging
from typing import TYPE_CHECKING

from perovflow.campaign import stability
from perovflow.campaign.competition import Competition
from perovflow.campaign.destinations import writes
from perovflow.campaign.dispatch import Dispatcher
from perovflow.campaign.plan import Source, engine_and_cell, load_campaign, stored_settings
from perovflow.campaign.results import judgements_table, open_campaign, ranking
from perovflow.campaign.schema import Campaign
from perovflow.campaign.stability import CampaignHull
from perovflow.campaign.verification import Stages, Trail
from perovflow.errors import InputError
from perovflow.execution.choice import AnyExecutor
from perovflow.files import Where
from perovflow.records import Calculation, Judgement
from perovflow.settings import validated
from perovflow.stores.database import Database
from perovflow.tables.writing import write_table
from perovflow.thermo.hull import Mixtures

if TYPE_CHECKING:
    from pandas import DataFrame

log = logging.getLogger(__name__)


def _advance(
    campaign: Campaign, dispatcher: Dispatcher, stages: Stages, candidates: list[Calculation]
) -> list[Trail]:
    """Records and submits what comes next, as far as the core-hours allow."""
    trails = [stages.trail(c) for c in candidates]
    # Another campaign of the store may have done some, and then the next stage is due at once.
    while dispatcher.add([c for trail in trails for c in trail.calculations]):
        trails = [stages.trail(c) for c in candidates]
    if (limit := campaign.budget.core_hours) is None:
        dispatcher.submit()
    elif (left := limit - dispatcher.core_hours) > 0:
        spent = [
            c.core_hours
            for trail in trails
            for c in trail.calculations
            if c.origin == stages.engine.origin
        ]
        each = max(spent, default=0) or max(
            10 * stages.engine.core_seconds(c.atoms) / 3600 for c in candidates
        )
        dispatcher.submit(max(1, int(left / each)) - len(dispatcher.running))
    dispatcher.advance()
    return trails


def verify_best(
    campaign: Campaign, database: Database, once: bool = False
) -> list[Judgement] | None:
    """Use it while holding `database.driving`. None if calculations are still open."""
    from perovflow.campaign.verdicts import judged

    table = ranking(database)
    ids = table["id"][table["feasible"]].head(campaign.verify.top).tolist()
    if not ids:
        log.warning("No candidate meets the constraints, so none is verified.")
        return []
    candidates = sorted(database.get(ids), key=lambda c: ids.index(c.id))
    engine, stops = campaign.verify.engine or campaign.engine, database.campaign().stops
    setup = campaign.setup if engine == campaign.engine else engine.setup
    stages, competition = Stages(engine, setup, database), Competition(campaign, engine)
    perovskites = [stages.trail(candidate).perovskite for candidate in candidates]
    competition.cover(perovskites)
    hull = CampaignHull(competition.as_findings(), (*stability.KINDS, "verification"))
    with Dispatcher(
        database, engine, campaign.executor.open(database, engine), setup
    ) as dispatcher:
        dispatcher.collect()
        if competition.by_engine:
            rivals = (hull.rivals(Mixtures.of([p.counts])) for p in perovskites)
            dispatcher.add(
                [dispatcher.new.of_phase(phase) for phases in rivals for phase in phases]
            )
        trails = _advance(campaign, dispatcher, stages, candidates)
        if dispatcher.running:
            log.info(
                "Verifying %s with %s.", ", ".join(c.formula for c in candidates), engine.label
            )
        while dispatcher.running:
            if once and dispatcher.executor.outlives_driver:
                return None
            dispatcher.executor.wait()
            if database.campaign().stops != stops:
                log.warning("Stopped by `cancel`.")
                return None
            for ended in dispatcher.collect():
                log.info("%s, %s: %s", ended.formula, ended.variant or ended.kind, ended.state)
            trails = _advance(campaign, dispatcher, stages, candidates)
    if not all(c.ended for trail in trails for c in trail.calculations):
        log.warning("The budget of core-hours has no room to verify the best. Raise it, and `run`.")
        return None
    # A polymorph is weighed by itself, with the energy of the perovskite.
    rows = database.rows(stability.FIELDS, scheme_id=engine.scheme.id, state="done")
    hull.learn(row for row in rows if row["sites"] or row["kind"] != "verification")
    judgements = [judged(trail, engine, hull, campaign) for trail in trails]
    stored = {j.candidate: j for j in database.findings().judgements}
    kept = [
        old if (old := stored.pop(j.candidate, j)).origin == "dft" != j.origin else j
        for j in judgements
    ]
    database.note(judgements=[*kept, *stored.values()])
    return judgements


@writes(output="table")
def verify(
    directory: Where,
    top: int | None = None,
    engine: Source | None = None,
    workers: int | None = None,
    once: bool = False,
    output: Where | None = None,
) -> "DataFrame":
    """Verifies the `top` candidates, and returns their verdicts with the evidence.

    The engine is by default the campaign's `verify.engine`, or else its own.
    """
    with open_campaign(directory) as database:
        campaign = load_campaign(stored_settings(database))
        chosen = {
            "top": (campaign.verify.top or 3) if top is None else top,
            "engine": engine_and_cell(engine)[0] if engine else campaign.verify.engine,
        }
        executor = (
            campaign.executor
            if workers is None
            else validated(AnyExecutor, campaign.executor.with_workers(workers))
        )
        campaign = load_campaign(
            dict(campaign) | {"verify": dict(campaign.verify) | chosen, "executor": executor}
        )
        used = campaign.verify.engine or campaign.engine
        if problems := used.problems(campaign.elements) + executor.problems(used):
            raise InputError(" ".join(problems))
        with database.driving(wait=True):
            if database.count(kind="candidate", state="running"):
                raise InputError(
                    "The campaign has candidates running. Let `run` finish them first."
                )
            if ranking(database).empty:
                raise InputError("The campaign has no result to verify yet.")
            database.save(
                [
                    c.updated(state="waiting")
                    for c in database.find(
                        kind=["verification", "phase", "reference"], state="cancelled"
                    )
                ]
            )
            table = judgements_table(verify_best(campaign, database, once) or [])
    write_table(table, output)
    return table
