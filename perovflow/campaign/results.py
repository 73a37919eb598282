"""What a campaign has found and where it stands. Reads the store, and changes nothing."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from perovflow.campaign.location import Where, campaign_folder
from perovflow.records import Calculation
from perovflow.stores.database import Database
from perovflow.tables import write_table

if TYPE_CHECKING:
    from pandas import DataFrame

COLUMNS = [
    *("id", "kind", "formula", "state", "engine", "energy", "e_form", "e_above_hull", "folder"),
    *("origin", "scheme", "setup", "atoms", "predicted", "predicted_std", "core_hours", "cause"),
]
FAILURES = ["failed", "unconverged"]
STATES = ["done", "running", "waiting", *FAILURES, "not_perovskite", "cancelled"]


def open_campaign(where: Where) -> Database:
    return Database(campaign_folder(where))


def best(database: Database, setup: str, count: int) -> list[Calculation]:
    return database.find(
        "e_form", count, setup=setup, kind="candidate", state="done", e_form={"$ne": None}
    )


def calculations_table(database: Database, **where: Any) -> "DataFrame":
    import pandas as pd

    stored = [c for c in COLUMNS if c in Calculation.model_fields and c != "scheme"]
    rows = database.rows([*stored, "scheme_id", "prediction", "created"], **where)
    for row in rows:
        prediction = row["prediction"] or {}
        row |= {"predicted": prediction.get("mean"), "predicted_std": prediction.get("std")}
        row |= {"folder": str(database.directory / row["folder"]), "scheme": row["scheme_id"]}
    rows.sort(key=lambda row: row["created"])
    numbers = ["energy", "e_form", "e_above_hull", "predicted", "predicted_std"]
    return pd.DataFrame(rows, columns=COLUMNS).astype(dict.fromkeys(numbers, float))


def ranking(database: Database) -> "DataFrame":
    """The usable candidates of the present engine settings, the lowest first."""
    table = calculations_table(
        database, setup=database.campaign().setup, kind="candidate", state="done"
    )
    return table.dropna(subset="e_form").sort_values("e_form", ignore_index=True)


def export(directory: Where, output: Where | None = None) -> "DataFrame":
    """A row for every calculation, in the order picked; also as CSV if `output` is given."""

    with open_campaign(directory) as database:
        table = calculations_table(database)
    if output is not None:
        write_table(table, Path(output))
    return table


@dataclass(frozen=True)
class Status:
    """`states` counts the candidates of the present engine settings; `others` counts the rest."""

    driver_running: bool
    queue_refusal: str
    engine: str
    candidates: int
    budget: dict[str, float | None]
    states: dict[str, int]
    references: dict[str, int]
    others: int
    core_hours: float
    best: list[dict[str, Any]]
    failures: list[dict[str, Any]]


def status(directory: Where) -> Status:
    with open_campaign(directory) as database:
        campaign, total = database.campaign(), database.count()
        states, references = (
            {
                state: database.count(setup=campaign.setup, kind=kind, state=state)
                for state in STATES
            }
            for kind in ("candidate", "reference")
        )
        failed = database.find(limit=10, setup=campaign.setup, state=[*FAILURES, "not_perovskite"])
        return Status(
            driver_running=database.has_driver(),
            queue_refusal=campaign.refusal,
            engine=campaign.engine,
            candidates=campaign.candidates,
            budget=campaign.settings.get("budget", {}),
            states=states,
            references=references,
            others=max(0, total - sum(states.values()) - sum(references.values())),
            core_hours=database.core_hours(),
            best=[
                c.model_dump(include={"id", "formula", "e_form", "engine"})
                for c in best(database, campaign.setup, 5)
            ],
            failures=[c.model_dump(include={"id", "formula", "state", "cause"}) for c in failed],
        )
