"""The next picks, with the reasons for them. Nothing is computed or stored."""

from typing import TYPE_CHECKING, Any

import numpy as np

from perovflow.campaign.competition import Competition
from perovflow.campaign.destinations import writes
from perovflow.campaign.dopants import picker as dopants
from perovflow.campaign.dopants.calculations import label
from perovflow.campaign.dopants.schema import DopantCampaign
from perovflow.campaign.location import campaign_file, campaign_folder
from perovflow.campaign.picker import FIELDS, Pick, Picker
from perovflow.campaign.plan import load_any_campaign, stored_settings
from perovflow.campaign.schema import Campaign
from perovflow.campaign.stability import CampaignHull
from perovflow.errors import InputError
from perovflow.files import Where
from perovflow.stores.database import ADDRESS_FILE, Database
from perovflow.tables.writing import write_table
from perovflow.thermo.hull import Mixtures

if TYPE_CHECKING:
    from pandas import DataFrame

POOL = 1_000_000


def _reason(pick: Pick, picker: Picker, seen: set[str]) -> str:
    goal = picker.campaign.goal
    parts = [f"{name} {mean:.3f} ± {std:.3f}" for name, (mean, std) in pick.predictions.items()]
    what = (
        "the front"
        if len(goal.objectives) == 2
        else "the best"
        if goal.threshold is None
        else "the finds"
    )
    parts.append(f"{pick.chance:.0%} chance to join {what}")
    if picker.hull and "e_above_hull" in goal.quantities:
        landscape = picker.hull.guide if picker.hull.findings.by_engine else picker.hull.pruned
        (products,) = landscape.floor_apart(Mixtures.of([pick.perovskite.counts])).products()
        parts.append(f"competes with {products}")
    if seen and (new := sorted(pick.perovskite.elements - seen)):
        parts.append(f"first with {', '.join(new)}")
    return "; ".join(parts)


def _compositions(
    campaign: Campaign, rows: list[dict[str, Any]], count: int
) -> tuple[list[list[Any]], float | None]:
    picker = Picker(campaign, campaign.screened().passed)
    picker.learn(rows)
    if "e_above_hull" in campaign.goal.quantities:
        competition = Competition(campaign, campaign.engine)
        competition.cover(picker.taken)
        picker.hull = CampaignHull(competition.as_findings())
        picker.hull.learn(rows)
    seen = {symbol for result in picker.results.values() for symbol in result.perovskite.elements}
    first = next(iter(campaign.goal.objectives))
    picks = [
        [
            pick.perovskite.formula,
            *pick.predictions[first],
            pick.chance,
            _reason(pick, picker, seen),
        ]
        for pick in picker.pick(count, POOL)
    ]
    return picks, picker.left_to_find


def _configurations(
    campaign: DopantCampaign, rows: list[dict[str, Any]], count: int
) -> tuple[list[list[Any]], float | None]:
    picker, picks = dopants.DopantPicker(campaign), []
    picker.learn(rows)
    for pick in picker.pick(count):
        formula, name = label(campaign, pick)
        guess = pick.prediction
        numbers = (guess.mean, guess.std) if guess else (np.nan, np.nan)
        why = (
            f"{pick.chance:.0%} chance to join the best" if guess else "too few results to predict"
        )
        picks.append([formula, *numbers, pick.chance, f"{name}; {why}"])
    return picks, max(picker.finds.values(), default=None)


@writes(output="table")
def suggest(directory: Where, count: int = 8, output: Where | None = None) -> "DataFrame":
    """What the campaign would compute next, from a million candidates at most.

    `mean` and `std` are of its first objective. It need not have run yet.
    """
    import pandas as pd

    if count < 1:
        raise InputError("Ask for at least one suggestion.")
    rows, file = [], campaign_file(directory)
    campaign = load_any_campaign(file) if file.is_file() else None
    if campaign is None or (campaign_folder(directory) / ADDRESS_FILE).exists():
        with Database(campaign_folder(directory)) as database:
            # A site file's settings are in the stored campaign only.
            if not campaign or database.campaign().setup not in ("", campaign.setup):
                campaign = load_any_campaign(stored_settings(database))
            rows = database.rows([*FIELDS, "configuration"])
    picks, left = (
        _compositions(campaign, rows, count)
        if isinstance(campaign, Campaign)
        else _configurations(campaign, rows, count)
    )
    table = pd.DataFrame(picks, columns=["formula", "mean", "std", "chance", "reason"])
    table.attrs["left_to_find"] = np.nan if left is None else left
    write_table(table, output)
    return table
