"""A campaign, checked as far as it can be without running or writing anything."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from perovflow.campaign.calculations import formula_start
from perovflow.campaign.location import Where, campaign_file, campaign_folder
from perovflow.campaign.schema import Campaign
from perovflow.chemistry.space import Screened
from perovflow.errors import InputError
from perovflow.settings import validated
from perovflow.thermo.references import shipped_energy
from perovflow.yamlfile import read_yaml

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


def load_campaign(source: Source) -> Campaign:
    """From a campaign file, its folder, or the same keys as a dict."""
    if isinstance(source, Campaign | Mapping):
        return validated(Campaign, source)
    file = campaign_file(source)
    return validated(Campaign, read_yaml(file), str(file))


def make_plan(source: Source, directory: Where | None = None) -> Plan:
    campaign = load_campaign(source)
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


def check(campaign: Source) -> Plan:
    """Raises InputError if the campaign cannot run; otherwise gives its size and cost."""
    return make_plan(campaign)
