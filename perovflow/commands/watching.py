"""A campaign's status, again and again."""

import time
from collections.abc import Iterator

from perovflow.campaign.store import open_campaign
from perovflow.commands.status import Status, status
from perovflow.files import Where


def _goes_on(directory: Where) -> bool:
    with open_campaign(directory) as database:
        return database.has_driver() or bool(database.count(state=["waiting", "running"]))


def watch(directory: Where, seconds: float = 2) -> Iterator[Status]:
    """Each time that it changes, until no driver runs and no calculation is open."""
    before = None
    while True:
        # Asked first, so that the last status is from after the end.
        goes_on = _goes_on(directory)
        if (now := status(directory)) != before:
            yield (before := now)
        if not goes_on:
            return
        time.sleep(seconds)
