"""The next picks, with the reasons for them. Nothing is computed or stored."""

from typing import TYPE_CHECKING, Any

import numpy as np

from perovflow.campaign.file.loading import as_last_run, load_campaign
from perovflow.campaign.file.location import campaign_file, campaign_folder
from perovflow.campaign.plan import space_of
from perovflow.campaign.selection.history import Pick
from perovflow.campaign.selection.picker import FIELDS, Picker
from perovflow.campaign.store import last_run, open_campaign
from perovflow.commands.destinations import writes
from perovflow.errors import InputError
from perovflow.files import Where
from perovflow.tables.writing import write_table
from perovflow.thermo.hull import Mixtures

if TYPE_CHECKING:
    from pandas import DataFrame

POOL = 1_000_000


def _row(pick: Pick, picker: Picker, seen: set[str]) -> list[Any]:
    space, goal, units = picker.space, picker.campaign.goal, picker.campaign.quantities
    (formula, name), counts = space.label(pick.member), space.compound(pick.member)[0]
    first = next(iter(goal.objectives))
    if not (pick.informed or space.also_learnt):
        return [formula, np.nan, np.nan, np.nan, f"{name}; too few results to predict", ""]
    guesses = ((each, pick.predictions[each]) for each in goal.quantities)
    parts = [
        name,
        *(f"{k} {guess.mean:.3f} ± {guess.std:.3f} {units[k].unit}" for k, guess in guesses),
    ]
    aim = "front" if len(goal.objectives) == 2 else "best" if goal.threshold is None else "finds"
    parts.append(f"{pick.chance:.0%} chance to join the {aim}")
    if (hull := space.hull) and "e_above_hull" in goal.quantities:
        landscape = hull.guide if hull.by_engine else hull.pruned
        parts.append(f"competes with {landscape.floor_apart(Mixtures.of([counts])).products()[0]}")
    if seen and (new := sorted(set(counts) - seen)):
        parts.append(f"first with {', '.join(new)}")
    guess = pick.predictions[first]
    reason = "; ".join(filter(None, parts))
    return [formula, guess.mean, guess.std, pick.chance, reason, units[first].unit]


@writes(output="table")
def suggest(directory: Where, count: int = 8, output: Where | None = None) -> "DataFrame":
    """What the campaign would compute next, from a million candidates at most.

    `mean` and `std` are of its first objective, in `unit`. It need not have run yet.
    """
    import pandas as pd

    if count < 1:
        raise InputError("Ask for at least one suggestion.")
    rows, file, record = [], campaign_file(directory), last_run(campaign_folder(directory))
    campaign = load_campaign(file, before=record) if file.is_file() else None
    if campaign is None or record:
        with open_campaign(directory) as database:
            rows, record = database.rows(FIELDS), database.campaign()
        # A site file's settings are in the stored campaign only.
        if not campaign or record.setup not in ("", campaign.setup):
            campaign = as_last_run(record)
    picker = Picker(space := space_of(campaign), with_potential=False)
    space.learn(rows)
    picker.learn(rows)
    results = (result for h in picker.histories.values() for result in h.results.values())
    seen = {symbol for result in results for symbol in space.compound(result.member)[0]}
    picks = [_row(pick, picker, seen) for pick in picker.pick(count, POOL)]
    table = pd.DataFrame(picks, columns=["formula", "mean", "std", "chance", "reason", "unit"])
    table.attrs["left_to_find"] = max(picker.finds.values(), default=np.nan)
    write_table(table, output)
    return table
