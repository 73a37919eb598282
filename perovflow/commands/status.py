"""Where a campaign stands. It reads the store, and changes nothing."""

from dataclasses import dataclass
from typing import Any

from perovflow.campaign.results import live_setups, results_stamp, summarise, units_of
from perovflow.campaign.store import open_campaign
from perovflow.files import Where
from perovflow.records import FAILURES, Summary
from perovflow.stores.database import Database

STATES = ["done", "running", "waiting", *FAILURES, "not_perovskite", "cancelled"]
RANKED_ANEW_UP_TO = 2000  # calculations, while a driver runs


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
    units: dict[str, str]
    left_to_find: float | None
    stopped: str
    competing_phases: str
    sources: list[str]
    verdicts: list[dict[str, Any]]
    failures: list[dict[str, Any]]


def _summary(database: Database, kept: Summary | None, driven: bool) -> Summary:
    """A large campaign's driver renews the stored one within seconds, which ranking would take."""
    if kept and (kept.results == results_stamp(database) or driven):
        return kept
    return summarise(database, save=False) if database.campaign().settings else Summary(results="")


def status(directory: Where) -> Status:
    """A campaign's counts and cost, its best candidates with their verdicts, and its failures."""
    with open_campaign(directory) as database:
        campaign, total, findings = database.campaign(), database.count(), database.findings()
        states, references = (
            {
                state: database.count(setup=campaign.setup, kind=kind, state=state)
                for state in STATES
            }
            for kind in ("candidate", "reference")
        )
        failed = database.find(
            limit=10, setup=live_setups(database), state=[*FAILURES, "not_perovskite"]
        )
        running = database.has_driver()
        summary = _summary(database, findings.summary, running and total > RANKED_ANEW_UP_TO)
        return Status(
            driver_running=running,
            queue_refusal=campaign.refusal,
            engine=campaign.engine,
            candidates=campaign.candidates,
            budget=campaign.settings.get("budget", {}),
            states=states,
            references=references,
            others=max(0, total - sum(states.values()) - sum(references.values())),
            core_hours=database.core_hours(),
            best=summary.leaders,
            units=units_of(campaign),
            left_to_find=findings.left_to_find,
            stopped=findings.stopped,
            competing_phases=findings.phase_set.name(campaign.engine) if findings.phase_set else "",
            sources=findings.sources,
            verdicts=[judgement.model_dump() for judgement in summary.judgements],
            failures=[c.model_dump(include={"id", "formula", "state", "cause"}) for c in failed],
        )
