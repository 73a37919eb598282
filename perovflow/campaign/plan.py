"""A campaign, checked as far as it can be without running or writing anything."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from perovflow.campaign.calculations import formula_start
from perovflow.campaign.location import Where, campaign_file, campaign_folder
from perovflow.campaign.schema import Campaign
from perovflow.campaign.site import Site
from perovflow.chemistry.space import Screened
from perovflow.engines.base import Engine
from perovflow.engines.choice import AnyEngine, load_engine
from perovflow.errors import InputError
from perovflow.settings import Settings, validated
from perovflow.structures.supercell import Cell
from perovflow.thermo.references import shipped_energy
from perovflow.yamlfile import read_yaml

S = TypeVar("S", bound=Settings)
Source = Campaign | Mapping[str, Any] | Where


@dataclass(frozen=True)
class Plan:
    campaign: Campaign
    directory: Path | None
    screened: Screened
    atoms: tuple[int, int]  # the smallest and the largest cell

    @property
    def compositions(self) -> int:
        return self.campaign.space.size

    @property
    def candidates(self) -> int:
        return int(self.screened.passed.sum())

    @property
    def references(self) -> list[str]:
        """The elements that the engine computes for itself."""
        scale = self.campaign.engine.scale
        return sorted(e for e in self.campaign.space.elements if shipped_energy(e, scale) is None)

    @property
    def calculations(self) -> int:
        return min(self.candidates, self.campaign.budget.calculations or self.candidates)

    @property
    def core_hours(self) -> float:
        """An order of magnitude, from the engine's rule of thumb."""
        each = self.campaign.engine.core_seconds(sum(self.atoms) // 2) / 3600
        return min(self.calculations * each, self.campaign.budget.core_hours or float("inf"))

    @property
    def workers(self) -> int | None:
        """Fewer than one to a core, where so many would spend the budget before results come."""
        executor = self.campaign.executor
        if executor.type != "local" or executor.workers or self.calculations == self.candidates:
            return None
        return min(executor.slots(self.campaign.engine), max(4, self.calculations // 3))

    def try_out(self) -> None:
        """Asks the store and the queue, and changes neither."""
        campaign, example = self.campaign, self.campaign.space[0]
        campaign.store.check()
        steps = campaign.engine.steps(formula_start(example, campaign.cell.units(example)))
        if problems := campaign.executor.trial(campaign.engine, steps, self.atoms):
            raise InputError(" ".join(problems))

    def __str__(self) -> str:
        rejected = [
            f"{count:,} fail {name}" for name, count in self.screened.rejected.items() if count
        ]
        lines = {
            "Space": f"{self.compositions:,} compositions, {self.candidates:,} pass the screens"
            + (f" ({', '.join(rejected)})" if rejected else ""),
            "Cells": f"{' to '.join(map(str, sorted(set(self.atoms))))} atoms",
            "Engine": self.campaign.engine.label
            + ("" if self.campaign.engine.origin == "dft" else " (not DFT)"),
            "References": f"computes {', '.join(self.references)}"
            if self.references
            else "Materials Project",
            "Cost": f"up to {self.calculations:,} calculations, "
            f"roughly {float(f'{self.core_hours:.1g}'):g} core-hours",
            "Runs on": f"{self.campaign.executor.type} executor, {self.campaign.store.type} store",
        }
        return "\n".join(f"{name + ':':<12}{text}" for name, text in lines.items())


def _loaded(kind: type[S], source: Source) -> S:
    if isinstance(source, Settings | Mapping):
        return validated(kind, source)
    file = campaign_file(source)
    return validated(kind, read_yaml(file), file)


def load_campaign(source: Source, site: Source | None = None) -> Campaign:
    """From a campaign file, its folder, or the same keys as a dict; and likewise a site."""
    campaign = _loaded(Campaign, source)
    if site := site or campaign.site:
        campaign = _loaded(Site, site).applied_to(campaign).model_copy(update={"site": None})
    if campaign.executor.type == "fireworks" and campaign.store.type != "mongodb":
        raise InputError("The fireworks executor needs a store of type mongodb.")
    return campaign


def engine_and_cell(engine: Source, atoms: int | None = None) -> tuple[Engine, Cell]:
    """From an engine's name or settings, a file of them, or a campaign's file with its site."""
    cell = validated(Cell, {"atoms": atoms})
    if not (isinstance(engine, str | PathLike) and str(engine).lower().endswith((".yaml", ".yml"))):
        return load_engine(engine), cell
    settings = read_yaml(file := campaign_file(engine))
    if "host" not in (str(key).strip().lower() for key in settings):
        return validated(AnyEngine, settings, file), cell
    campaign = load_campaign(file)
    return campaign.engine, cell if atoms else campaign.cell


def make_plan(source: Source, directory: Where | None = None, site: Source | None = None) -> Plan:
    campaign = load_campaign(source, site)
    space = campaign.space
    if problems := campaign.engine.problems(space.elements) + campaign.executor.problems(
        campaign.engine
    ):
        raise InputError(" ".join(problems))
    examples = space.cell_examples()
    units = [campaign.cell.units(example) for example in examples]
    for count, example in dict(zip(units, examples, strict=True)).items():
        campaign.engine.admit(formula_start(example, count))
    folder: Path | None
    if directory is not None:
        folder = Path(directory).expanduser()
    else:
        folder = None if isinstance(source, Campaign | Mapping) else campaign_folder(source)
    return Plan(campaign, folder, space.screen(campaign.screens), (5 * min(units), 5 * max(units)))


def check(campaign: Source, site: Source | None = None) -> Plan:
    """Raises PerovflowError if the campaign cannot run; otherwise gives its size and cost."""
    plan = make_plan(campaign, site=site)
    plan.try_out()
    return plan
