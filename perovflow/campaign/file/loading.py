"""Reads a campaign from its file, with its site file and the defaults that it began with."""

import logging
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from perovflow.campaign.file.dopant_sites import MONOLAYER, DopantCampaign
from perovflow.campaign.file.location import campaign_file
from perovflow.campaign.file.schema import Campaign
from perovflow.campaign.file.site import Site
from perovflow.engines.base import Engine
from perovflow.engines.choice import AnyEngine, load_engine
from perovflow.errors import InputError
from perovflow.files import Where
from perovflow.records import CampaignRecord
from perovflow.settings import Settings, plain_choice, validated, with_defaults
from perovflow.structures.cell import Cell
from perovflow.yamlfile import read_yaml

log = logging.getLogger(__name__)

Source = Settings | Mapping[str, Any] | Where


def _keys(source: Source) -> tuple[Settings | Mapping[str, Any], Path | str]:
    if isinstance(source, Settings | Mapping):
        return source, ""
    return read_yaml(file := campaign_file(source)), file


def load_site(source: Source) -> Site:
    return validated(Site, *_keys(source))


def load_campaign(
    source: Source, site: Source | None = None, before: CampaignRecord | None = None
) -> Campaign | DopantCampaign:
    """From a campaign file, its folder, or the same keys as a dict; and likewise a site.

    `before` is the campaign as it was last run, whose defaults it keeps.
    """
    given, file = _keys(source)
    keys = {plain_choice(key): value for key, value in dict(given).items()}
    over_sites = "substitute" in keys or plain_choice(keys.get("host")) == MONOLAYER
    with with_defaults(before.defaults if before else {}):
        campaign: Any = validated(DopantCampaign if over_sites else Campaign, given, file)
        if site := site or campaign.site:
            campaign = load_site(site).applied_to(campaign, before)
    if campaign.executor.type == "fireworks" and campaign.store.type != "mongodb":
        raise InputError("The fireworks executor needs a store of type mongodb.")
    return campaign.on_one_scale()


def as_last_run(record: CampaignRecord) -> Campaign | DopantCampaign:
    """With the settings that its site gave it then."""
    if not record.settings:
        raise InputError(f"{record.directory} holds calculations, but no campaign has run there.")
    return load_campaign(record.settings, before=record)


def engine_and_cell(engine: Source, **choices: object) -> tuple[Engine, Cell]:
    """From an engine's name or settings, a file of them, or a campaign's file with its site.

    The `choices` that are not None replace those of the cell.
    """
    chosen = {name: value for name, value in choices.items() if value is not None}
    if not (isinstance(engine, str | PathLike) and str(engine).lower().endswith((".yaml", ".yml"))):
        return load_engine(engine), validated(Cell, chosen)
    settings = read_yaml(file := campaign_file(engine))
    if not {"host", "sites", "formulas"} & {str(key).strip().lower() for key in settings}:
        return validated(AnyEngine, settings, file), validated(Cell, chosen)
    campaign = load_campaign(file)
    cell = campaign.cell.model_dump() if isinstance(campaign, Campaign) else {}
    return campaign.engine, validated(Cell, cell | chosen)
