"""Where a campaign's file and folder are."""

from pathlib import Path

from perovflow.files import Where

CAMPAIGN_FILE = "campaign.yaml"


def campaign_file(where: Where) -> Path:
    path = Path(where).expanduser()
    return path / CAMPAIGN_FILE if path.is_dir() else path


def campaign_folder(where: Where) -> Path:
    """A folder is itself. `campaign.yaml` runs in its own folder, and `x.yaml` in `x.perovflow`."""
    path = Path(where).expanduser()
    if not path.is_file():
        return path
    return path.parent if path.name == CAMPAIGN_FILE else path.with_suffix(".perovflow")
