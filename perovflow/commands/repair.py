"""Trying failed calculations again, and calling off open ones."""

from collections.abc import Sequence
from contextlib import closing

from perovflow.campaign.file.loading import as_last_run
from perovflow.campaign.results import live_setups
from perovflow.campaign.store import open_campaign
from perovflow.commands.show import lookup
from perovflow.errors import InputError
from perovflow.files import Where
from perovflow.records import FAILURES
from perovflow.workflows.attempts import settled, task_of
from perovflow.workflows.derived import save_results


def retry(directory: Where, calculations: Sequence[str] = ()) -> int:
    """Marks failed and unconverged calculations, all or those named, for the next `run`.

    Returns how many. They cost no further budget, and finished steps are not repeated.
    """
    with open_campaign(directory) as database:
        setups = live_setups(database)
        chosen = [lookup(database, name) for name in calculations]
        for c in chosen:
            if c.state not in FAILURES or c.setup not in setups:
                raise InputError(
                    f"{c.id} ({c.formula}) is {c.state}, with {c.engine}. Only a failed or "
                    "unconverged calculation of the present engine settings can be tried again."
                )
        chosen = chosen or database.find(setup=setups, state=FAILURES)
        database.save([c.reopened() for c in chosen])
        return len(chosen)


def cancel(directory: Where) -> int:
    """Stops the driver and all open calculations, and counts those. `run` takes them up again."""
    with open_campaign(directory) as database:
        record = database.campaign()
        if not record.settings:
            return 0
        database.save_campaign(record.model_copy(update={"stops": record.stops + 1}))
        campaign = as_last_run(record)
        with database.driving(wait=True):
            running = database.find(state="running")
            tasks = [task_of(c, database.directory) for c in running]
            with closing(campaign.executor.open(database, campaign.engine)) as executor:
                executor.cancel(tasks)
                ended = executor.poll(tasks)
            # One may have finished just in time.
            after = [
                settled(c, ended[task.ticket], database, executor.max_attempts)
                for c, task in zip(running, tasks, strict=True)
                if task.ticket in ended
            ]
            save_results(database, after, database.find(kind="reference"))
            left = database.find(state=["waiting", "running"])
            database.save([c.updated(state="cancelled") for c in left])
        return len(left)
