"""FireWorks' own command line, on a campaign's LaunchPad."""

from collections.abc import Sequence

from perovflow.campaign.store import open_campaign
from perovflow.execution.cluster.kinds import require_fireworks
from perovflow.files import Where


def lpad(directory: Where, arguments: Sequence[str]) -> None:
    """Runs `lpad ARGUMENTS`, giving it the password that no file of the campaign holds."""
    require_fireworks()
    from perovflow.execution.cluster.launchpad import run_lpad

    with open_campaign(directory) as database:
        run_lpad(database, arguments)
