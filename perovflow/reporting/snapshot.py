"""All that a report shows of a campaign, read at one moment. Reading changes nothing."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from perovflow.campaign.file.loading import load_campaign
from perovflow.campaign.file.location import campaign_file, campaign_folder
from perovflow.campaign.file.picks import goal_of
from perovflow.campaign.results import (
    COLUMNS,
    DEFECT_COLUMNS,
    calculations_table,
    empty_hull,
    ranked,
)
from perovflow.campaign.store import open_campaign
from perovflow.files import Where
from perovflow.learning.goal import Goal
from perovflow.properties.registry import BUILT_IN
from perovflow.records import FAILURES, Calculation, CampaignRecord, Findings, Judgement
from perovflow.reporting.privacy import masked, public
from perovflow.reporting.wording import Quantity, attributed
from perovflow.stores.database import ADDRESS_FILE
from perovflow.thermo.heights import ResultHull
from perovflow.thermo.stability import Conditions

OPEN = ["waiting", "running", "cancelled"]
# What `export` leaves out and the figures need.
MORE = ("sites", "scale", "created", "ended")
# Rows that agree in these may be set against each other.
COMPARABLE = ["scheme", "scale", "origin"]
HULL, DOPANT = "e_above_hull", "e_dopant"
ON_HULL = 5e-4  # eV/atom: less is written as zero
OUTSIDE = "outside limits"
STRUCTURES = 30


def _ranked(rows: pd.DataFrame, goal: Goal) -> pd.DataFrame:
    rows = ranked(rows, goal)
    lacking = rows[goal.quantities].isna().any(axis=1)
    flags = [rows["front"], lacking, ~rows["feasible"]]
    return rows.assign(standing=np.select(flags, ["front", "incomplete", OUTSIDE], ""))


def _quantities(record: CampaignRecord) -> dict[str, Quantity]:
    """The campaign has recorded its own, so a property from a missing package is still named."""
    conditions = Conditions.model_validate(record.settings.get("conditions", {}))
    shown = {each.name: each.shown(conditions) for each in BUILT_IN} | record.quantities
    return {name: Quantity(q.label, q.unit, q.digits) for name, q in shown.items()}


@dataclass
class Snapshot:
    directory: Path
    record: CampaignRecord
    findings: Findings
    table: pd.DataFrame  # every calculation, in the order picked
    driver_running: bool = False
    verdicts: list[Judgement] = field(default_factory=list)
    hull: ResultHull | None = None  # of the competing phases alone
    whole: dict[str, Calculation] = field(default_factory=dict)  # the few that are shown in full

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Without what must not be shown. Empty if calculations were only imported or relaxed."""
        return public(self.record.settings)

    @cached_property
    def described(self) -> dict[str, Quantity]:
        """Each property's title and true unit."""
        return _quantities(self.record)

    @property
    def budget(self) -> dict[str, float | None]:
        return self.settings.get("budget", {})

    @cached_property
    def aim(self) -> Goal:
        return goal_of(self.record.settings)

    @cached_property
    def picks(self) -> pd.DataFrame:
        """The candidates of the present settings, which are what the budget counts."""
        rows = self.table[
            (self.table["kind"] == "candidate") & (self.table["setup"] == self.record.setup)
        ]
        return rows.assign(pick=np.arange(len(rows)) + 1)

    @cached_property
    def _usable(self) -> pd.DataFrame:
        return self.picks[self.picks["state"] == "done"].dropna(subset="e_form")

    @property
    def searched(self) -> bool:
        """Whether `results` are the campaign's own picks."""
        return not self._usable.empty

    @property
    def goal(self) -> Goal:
        """What `results` are ranked by."""
        return self.aim if self.searched else Goal({"e_form": 1})

    @property
    def objective(self) -> tuple[str, float]:
        return next(iter(self.goal.objectives.items()))

    @cached_property
    def results(self) -> pd.DataFrame:
        """Of one scheme, the best first: the picks, or until there are any, the largest set of
        imported or relaxed compounds."""
        rows = self._usable
        if not self.searched:
            given = self.table[self.table["kind"].isin(["imported", "relaxation"])]
            sets = given.dropna(subset="e_form").assign(pick=np.nan).groupby(COMPARABLE, sort=False)
            rows = max((part for _, part in sets), key=len, default=rows)
        return _ranked(rows, self.goal)

    @property
    def source(self) -> str:
        """Where `results` came from."""
        return attributed(" and ".join(self.results["engine"].unique()), self.results["origin"][0])

    @property
    def quantities(self) -> list[str]:
        """Those of the goal, and the formation energy unless it is a doped host's."""
        more = [] if DOPANT in self.goal.objectives else ["e_form"]
        return list(dict.fromkeys([*self.goal.quantities, *more]))

    @property
    def phase_set(self) -> str:
        return public(self.hull.name if self.hull else "")

    @property
    def hull_is_complete(self) -> bool:
        return bool(self.hull and self.hull.phase_set.complete)

    @cached_property
    def tested(self) -> dict[str, pd.DataFrame]:
        """For each quantity, the results that had been predicted, with `mean`, `std`, `error`."""
        found = {}
        for name in self.quantities:
            stem = "predicted" if name == "e_form" else f"{name}_predicted"
            rows = self.results.rename(columns={stem: "mean", f"{stem}_std": "std"})
            if "mean" in rows and len(rows := rows.dropna(subset=[name, "mean"])):
                found[name] = rows.assign(error=rows["mean"] - rows[name])
        return found

    @cached_property
    def judgements(self) -> dict[str, Judgement]:
        """Of `results`, by the candidate's id."""
        ranked = set(self.results["id"])
        return {j.candidate: j for j in self.verdicts if j.candidate in ranked}

    def results_within(self, symbols: set[str]) -> Iterable[dict[str, Any]]:
        """The finished calculations that a hull of these elements may learn."""
        rows = self.table[self.table["state"].isin(["done", *FAILURES])]
        rows = rows.assign(e_form=rows["e_form"].astype(object).where(rows["e_form"].notna(), None))
        rows = rows[[not s or symbols.issuperset(chain(s["A"], s["B"])) for s in rows["sites"]]]
        return rows.assign(scheme_id=rows["scheme"]).to_dict("records")  # type: ignore[return-value]

    @cached_property
    def shown(self) -> list[str]:
        """The ids whose structures the page holds."""
        done = self.table[(self.table["state"] == "done") & (self.table["atoms"] > 0)]
        others = done["id"].head(0 if self.searched else STRUCTURES)
        best = self.results["id"].head(STRUCTURES)
        return list(dict.fromkeys([*best, *self.judgements, *others]))


def _tidied(table: pd.DataFrame, record: CampaignRecord) -> pd.DataFrame:
    """With every column that is read later, whether or not a row has it."""
    numbers = _quantities(record)
    table = table.reindex(columns=list(dict.fromkeys([*table, *numbers, *DEFECT_COLUMNS])))
    varied = table["variant"] != ""
    return table.astype(dict.fromkeys(numbers, float)).assign(
        name=table["formula"].mask(varied, table["formula"] + ", " + table["variant"]),
        cause=table["cause"].map({cause: masked(cause) for cause in set(table["cause"])}),
        dopant=[name if isinstance(name, str) else "" for name in table["dopant"]],
    )


def _planned(where: Where) -> Snapshot:
    campaign = load_campaign(where)
    record = CampaignRecord(
        key="",
        settings=campaign.model_dump(mode="json"),
        engine=campaign.engine.label,
        quantities=campaign.quantities,
    )
    table = pd.DataFrame(columns=[*COLUMNS, *MORE])
    return Snapshot(
        campaign_folder(where).absolute(), record, Findings(key=""), _tidied(table, record)
    )


def snapshot(where: Where) -> Snapshot:
    """Of a campaign that has never run, there is only its file."""
    if not (campaign_folder(where) / ADDRESS_FILE).exists() and campaign_file(where).is_file():
        return _planned(where)
    with open_campaign(where) as database:
        record, table = database.campaign(), calculations_table(database, MORE)
        verdicts = [Judgement(**each) for each in table.attrs.pop("verdicts")]
        state = database.findings(), _tidied(table, record), database.has_driver()
        seen = Snapshot(database.directory, record, *state, verdicts, empty_hull(database))
        # The first and the last of each engine's tell its settings and the versions used.
        engines = seen.table[seen.table["state"] == "done"].groupby(
            [*COMPARABLE, "engine", "kind"]
        )["id"]
        verified = [j.calculation for j in seen.judgements.values() if j.calculation]
        ids = {*seen.shown, *verified, *engines.first(), *engines.last()}
        seen.whole = {c.id: c for c in database.get(sorted(ids))}
    return seen
