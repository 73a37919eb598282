"""A campaign, checked as far as it can be without running or writing anything."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from perovflow.campaign.cost_estimate import expected_work
from perovflow.campaign.file.dopant_sites import DopantCampaign
from perovflow.campaign.file.loading import Source, load_campaign
from perovflow.campaign.file.location import campaign_folder
from perovflow.campaign.file.schema import Campaign, Common
from perovflow.campaign.spaces.base import Space
from perovflow.campaign.spaces.compositions import CompositionSpace
from perovflow.campaign.spaces.dopant_sites import DopantSpace
from perovflow.campaign.store import last_run
from perovflow.errors import InputError
from perovflow.files import Where
from perovflow.settings import Settings
from perovflow.workflows.costs import Work

KINDS = {
    "candidate": "candidates",
    "phase": "competing phases",
    "reference": "elements",
    "vacancy": "for vacancies",
    "property": "for properties",
    "host": "of the host",
    "verification": "to verify",
}


def space_of(campaign: Campaign | DopantCampaign) -> Space[Any]:
    return CompositionSpace(campaign) if isinstance(campaign, Campaign) else DopantSpace(campaign)


def _rough(number: float) -> str:
    return f"{float(f'{number:.2g}'):,g}"


@dataclass(frozen=True)
class Plan:
    """What `check` returns. Printed, it gives the campaign's size and cost."""

    space: Space[Any]
    directory: Path | None

    @property
    def campaign(self) -> Common:
        return self.space.campaign

    @property
    def candidates(self) -> int:
        return self.space.candidates

    @property
    def calculations(self) -> int:
        """The most candidates that it will compute."""
        return min(self.candidates, self.campaign.budget.calculations or 10**9)

    @cached_property
    def work(self) -> list[Work]:
        """All that so many candidates are likely to need."""
        return expected_work(self.space, self.calculations)

    @property
    def core_hours(self) -> float:
        """By the engines' rules of thumb, and no more than the budget."""
        return min(sum(w.core_hours for w in self.work), self.campaign.budget.core_hours or 1e99)

    @property
    def references(self) -> list[str]:
        """The elements that the engine computes for itself."""
        return sorted(e for e in self.campaign.elements if self.space.study.lacks_reference(e, []))

    @property
    def at_once(self) -> int:
        """More local calculations than this would spend the budget before results come."""
        everything = self.calculations == self.candidates
        return self.calculations if everything else max(4, self.calculations // 3)

    def problems(self) -> list[str]:
        """What would make its calculations fail on this machine."""
        campaign = self.campaign
        return [
            problem
            for engine in campaign.engines
            for problem in engine.problems(campaign.elements) + campaign.executor.problems(engine)
        ]

    def try_out(self) -> list[str]:
        """Asks the store and the queue, and changes neither. Returns what the queue objects to."""
        campaign = self.campaign
        campaign.store.check()
        steps = campaign.engine.steps(self.space.example)
        return campaign.executor.trial(campaign.engine, steps, self.space.atoms)

    def _cost(self) -> dict[str, str]:
        dearest = "dft" if any(work.engine.origin == "dft" for work in self.work) else "potential"
        counts, hours = Counter[str](), sum(work.core_hours for work in self.work)
        for work in (work for work in self.work if work.engine.origin == dearest):
            counts[work.kind] += work.times  # type: ignore[assignment]
        parts = ", ".join(f"{round(counts[k]):,} {KINDS[k]}" for k in KINDS if round(counts[k]))
        cost, limit = f"roughly {_rough(hours)} core-hours", self.campaign.budget.core_hours
        if limit and limit < hours:
            first = sum(work.core_hours for work in expected_work(self.space, 1, verified=False))
            cost = f"the budget of {limit:g} core-hours, against {_rough(hours)} for all of this"
            cost += f"; the first candidate alone needs about {_rough(first)}" * (first > limit / 2)
        what = "DFT calculations" if dearest == "dft" else "relaxations"
        return {"Work": f"about {round(counts.total()):,} {what}: {parts}", "Cost": cost}

    def __str__(self) -> str:
        campaign, own = self.campaign, ", ".join(self.references)
        top, verifier = campaign.verify.top, campaign.verify.engine or campaign.engine
        lines = {
            "Space": str(self.space),
            "Cells": f"{' to '.join(map(str, sorted(set(self.space.atoms))))} atoms",
            "Engine": campaign.engine.label + " (not DFT)" * (campaign.engine.origin != "dft"),
            "References": f"computes {own}" if own else "Materials Project",
            "Goal": campaign.aim,
            **self.space.remarks,
            "Verifies": f"the best {top} with {verifier.label}" * bool(top),
            **self._cost(),
            "Runs on": f"{campaign.executor.type} executor, {campaign.store.type} store",
        }
        return "\n".join(f"{name + ':':<12}{text}" for name, text in lines.items() if text)


class NotReady(InputError):
    """The campaign is sound, and `plan` has its size and cost, but it cannot run here yet."""

    def __init__(self, problems: list[str], plan: Plan) -> None:
        super().__init__(" ".join(problems))
        self.plan = plan


def make_plan(source: Source, directory: Where | None = None, site: Source | None = None) -> Plan:
    folder = None if directory is None else Path(directory).expanduser()
    if folder is None and not isinstance(source, Settings | Mapping):
        folder = campaign_folder(source)
    campaign = load_campaign(source, site)
    if before := last_run(folder, campaign.store):
        campaign = load_campaign(source, site, before)
    plan = Plan(space_of(campaign), folder)
    plan.space.check()
    if problems := plan.problems():
        raise NotReady(problems, plan)
    return plan
