"""Checks a campaign, runs it, and verifies its best candidates."""

import logging
from typing import TYPE_CHECKING, Any

from perovflow.campaign.file.loading import Source, as_last_run, engine_and_cell, load_site
from perovflow.campaign.loop import Loop
from perovflow.campaign.plan import NotReady, Plan, make_plan, space_of
from perovflow.campaign.results import judgements, ranking
from perovflow.campaign.store import open_campaign, open_or_create
from perovflow.campaign.verifying import verify_best
from perovflow.commands.destinations import writes
from perovflow.errors import InputError
from perovflow.execution.choice import AnyExecutor
from perovflow.files import Where
from perovflow.records import Judgement
from perovflow.settings import present_defaults, validated
from perovflow.stores.database import ADDRESS_FILE, Database
from perovflow.tables.writing import write_table
from perovflow.workflows.runner import Runner

if TYPE_CHECKING:
    from pandas import DataFrame

log = logging.getLogger(__name__)

FOR_VERIFICATION = 0.2  # of a budget in core-hours
USUALLY_VERIFIED = 3


def check(campaign: Source, site: Source | None = None) -> Plan:
    """Gives a campaign's size and cost. Raises PerovflowError if it cannot run.

    If all that is wrong is this machine, as when it has no POTCARs, the error's `plan` has both.
    """
    plan = make_plan(campaign, site=site)
    if problems := plan.try_out():
        raise NotReady(problems, plan)
    return plan


def _record(plan: Plan, database: Database) -> None:
    before, campaign = database.campaign(), plan.campaign
    if before.setup and before.setup != campaign.setup:
        log.warning(
            "The engine or cell settings have changed. Earlier results stay and guide the picks, "
            "but are not ranked with the new ones, and the budget of calculations counts anew."
        )
    latest = {
        "directory": str(database.directory),
        "settings": campaign.model_dump(mode="json"),
        "defaults": before.defaults or present_defaults(),
        "site_vasp": campaign._site_vasp,
        "setup": campaign.setup,
        "engine": campaign.engine.label,
        "scheme": campaign.engine.scale_key,
        "quantities": campaign.quantities,
        "candidates": min(plan.candidates, 10**18),  # a store's largest number
    }
    database.save_campaign(before.model_copy(update=latest))
    if (
        before.settings.get("competing_phases")
        != campaign.model_dump(mode="json")["competing_phases"]
    ):
        database.note(phase_set=None)


def _with_workers(executor: Any, workers: int | None) -> Any:
    return executor if workers is None else validated(AnyExecutor, executor.with_workers(workers))


def run(
    campaign: Source,
    directory: Where | None = None,
    once: bool = False,
    workers: int | None = None,
    site: Source | None = None,
) -> "DataFrame":
    """Runs or resumes a campaign, and returns its results, the best first.

    `once` takes one step: it collects, picks and submits. With local workers it waits for those.
    """
    plan = make_plan(campaign, directory, site)
    if plan.directory is None:
        raise InputError("A campaign that is not in a file needs a directory to run in.")
    settings, engine, verify = plan.campaign, plan.campaign.engine, plan.campaign.verify
    verifying = searching = _with_workers(settings.executor, workers)
    if searching.type == "local":
        searching = searching.at_most(plan.at_once, engine)
    # Later a full queue may refuse a trial, and must not keep results from being collected.
    if not (plan.directory / ADDRESS_FILE).exists() and (problems := plan.try_out()):
        raise NotReady(problems, plan)
    with open_or_create(plan.directory, settings.store) as database:
        stops = database.campaign().stops
        with database.driving(wait=not once) as mine:
            if mine and database.campaign().stops == stops:
                log.info("%s\nFolder:     %s", plan, plan.directory)
                limit = settings.budget.core_hours
                limit = limit and limit * (1 - FOR_VERIFICATION * bool(verify.top))
                with Runner(database, searching.open(database, engine), limit) as runner:
                    _record(plan, database)
                    over = Loop(plan, runner).run(once)
                if over and verify.top:
                    verify_best(plan.space, verifying, database, once)
        return ranking(database)


def _verdicts_table(found: list[Judgement]) -> "DataFrame":
    import pandas as pd

    rows = [j.model_dump() | j.values | {"evidence": " ".join(j.evidence)} for j in found]
    first = ["formula", "verdict", *(name for j in found for name in j.values), "e_above_hull"]
    columns = dict.fromkeys([*first, "e_form", *Judgement.model_fields])
    table = pd.DataFrame(rows, columns=[name for name in columns if name != "values"])
    table = table.astype({"e_above_hull": float, "e_form": float})
    table.attrs["verdicts"] = [judgement.model_dump() for judgement in found]
    return table


@writes(output="table")
def verify(
    directory: Where,
    top: int | None = None,
    engine: Source | None = None,
    workers: int | None = None,
    once: bool = False,
    output: Where | None = None,
    site: Source | None = None,
) -> "DataFrame":
    """Verifies the `top` candidates, and returns their verdicts with the evidence.

    The engine is by default the campaign's `verify.engine`, or else its own. VASP gets the settings
    of `site`, or else of the site file that the campaign was last run with.
    """
    with open_campaign(directory) as database:
        campaign = as_last_run(record := database.campaign())
        machine = load_site(site or {"vasp": record.site_vasp or None})
        chosen = {
            "top": (campaign.verify.top or USUALLY_VERIFIED) if top is None else top,
            "engine": machine.filled(engine_and_cell(engine)[0])
            if engine
            else campaign.verify.engine,
        }
        settings = validated(type(campaign.verify), dict(campaign.verify) | chosen)
        campaign = campaign.model_copy(update={"verify": settings}).on_one_scale()
        executor = _with_workers(machine.executor or campaign.executor, workers)
        used = campaign.verifying_study().engine
        if problems := used.problems(campaign.elements) + executor.problems(used):
            raise InputError(" ".join(problems))
        with database.driving(wait=True):
            if database.count(kind="candidate", state="running"):
                raise InputError(
                    "The campaign has candidates running. Let `run` finish them first."
                )
            if ranking(database).empty:
                raise InputError("The campaign has no result to verify yet.")
            ids = verify_best(space_of(campaign), executor, database, once)
            found = {judged.candidate: judged for judged in judgements(database)}
    table = _verdicts_table([found[name] for name in ids if name in found])
    write_table(table, output)
    return table
