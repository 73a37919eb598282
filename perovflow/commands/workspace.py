"""Runs recipes for a command that has no campaign, in a folder of its own."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from perovflow.campaign.progress import Progress
from perovflow.campaign.store import open_or_create
from perovflow.engines.choice import load_engine
from perovflow.errors import InputError
from perovflow.execution.inline import InlineExecutor
from perovflow.execution.local import Local, LocalExecutor
from perovflow.files import Where
from perovflow.properties.base import Property
from perovflow.properties.following import follow_property
from perovflow.records import Calculation
from perovflow.settings import validated
from perovflow.workflows.costs import Work
from perovflow.workflows.flows import DFT_FOLDER
from perovflow.workflows.recipes import NoResult, ended
from perovflow.workflows.runner import Runner
from perovflow.workflows.study import Study

log = logging.getLogger(__name__)

WORKERS_PAY_FROM = 8 / 3600  # estimated core-hours, against a few seconds for starting them


def _local(study: Study, first: list[Calculation], workers: int | None) -> Local:
    """Raises InputError if this machine cannot run these."""
    local = validated(Local, {"workers": workers})
    elements = {symbol for c in first if c.start for symbol in c.start.geometry.counts}
    for engine in (study.engine, load_engine(first[0].settings)):
        if problems := engine.problems(elements) + local.problems(engine):
            raise InputError(" ".join(problems))
    return local


def _report(progress: Progress, runner: Runner, results: list[Calculation]) -> None:
    for c in (c for c in results if c.attempts and c.id not in progress.seen):
        counted = sum(work.kind != "reference" for work in runner.open_work)
        progress.total = max(progress.total, len(progress.seen) + counted)
        progress.report(c, len(runner.running), c.e_form, c.kind != "reference")


@contextmanager
def workspace(
    study: Study,
    first: list[Calculation],
    workers: int | None,
    directory: Where | None,
    more: list[Work] | None = None,
) -> Iterator[Runner]:
    """A runner for recipes that begin with these calculations, and go on to about `more`.

    With no directory the runs are thrown away, unless they are DFT. What failed there before is
    tried again.
    """
    engine, local = study.engine, _local(study, first, workers)
    works = [Work.of(c, engine) for c in first] + (more or [])
    alone = (len(first) == 1 and not more) or local.slots(engine) == 1
    quick = alone or sum(work.core_hours for work in works) < WORKERS_PAY_FROM
    with ExitStack() as stack:
        if directory is None and engine.origin == "dft":
            log.info("The runs are kept in %s.", directory := DFT_FOLDER)
        folder = Path(directory or stack.enter_context(tempfile.TemporaryDirectory())).expanduser()
        database = stack.enter_context(open_or_create(folder))
        stack.enter_context(database.driving(wait=True))
        if database.campaign().settings:
            raise InputError(f"{folder} holds a campaign. Name another folder for these runs.")
        inline = quick and engine.origin == "potential"
        executor = InlineExecutor(database) if inline else local.open(database, engine)
        runner = stack.enter_context(Runner(database, executor, retry=True))
        runner.ahead = executor.slots * isinstance(executor, LocalExecutor)
        runner.listener = partial(_report, progress := Progress(0), runner)
        progress.timing = True
        yield runner


def follow_compound(
    runner: Runner, compound: Calculation, wanted: list[tuple[Property, Study]], study: Study
) -> None:
    """Has the compound relaxed, and then these properties of it computed, each in its study."""

    def relaxed(results: list[Calculation] | NoResult) -> None:
        assert not isinstance(results, NoResult)
        for each, own in wanted if results[0].state == "done" else ():
            if each.due([vars(results[0])], own):
                follow_property(runner, own, each, results[0])

    runner.follow(study, ended(compound), relaxed)
