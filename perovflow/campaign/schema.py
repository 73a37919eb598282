"""The campaign file's schema."""

from functools import cached_property
from typing import Literal

from pydantic import Field, field_validator, model_validator

from perovflow.chemistry.formulas import parse_formula
from perovflow.chemistry.screening import Screens
from perovflow.chemistry.space import Sites, Space
from perovflow.engines.choice import AnyEngine
from perovflow.engines.potential import Potential
from perovflow.errors import InputError
from perovflow.execution.choice import AnyExecutor
from perovflow.execution.local import Local
from perovflow.records import digest
from perovflow.settings import NamedPath, Settings
from perovflow.stores.profiles import Profile, SQLiteProfile
from perovflow.structures.supercell import Cell


class Budget(Settings):
    """When to stop picking. A bare number means `calculations`."""

    calculations: int | None = Field(
        None,
        ge=1,
        description="Candidates to compute, failed ones included. Elemental references are extra.",
    )
    core_hours: float | None = Field(None, gt=0, description="For all that the campaign runs.")

    @model_validator(mode="after")
    def _has_a_limit(self) -> "Budget":
        if self.calculations is None and self.core_hours is None:
            raise InputError("give calculations, core_hours or both.")
        return self


class Campaign(Settings):
    """A host, what may replace its cations, and how much to compute."""

    host: str = Field(description="A perovskite formula.")
    sites: Sites = Field(Sites(), description="The dopants of each site.")
    screens: Screens = Field(Screens(), description="What a candidate must satisfy.")
    cell: Cell = Field(Cell(), description="The supercell.")
    engine: AnyEngine = Field(Potential(), description="What computes the energies.")
    objective: Literal["formation_energy"] = Field(
        "formation_energy", description="What to minimise."
    )
    budget: Budget = Field(Budget(calculations=30), description="When to stop.")
    seed: int = Field(0, ge=0, description="Seeds the picks.")
    store: Profile = Field(SQLiteProfile(), description="Where results are kept.")
    executor: AnyExecutor = Field(Local(), description="What runs the calculations.")
    site: NamedPath | None = Field(None, description="A site file, unless `--site` names one.")

    @field_validator("host")
    @classmethod
    def _is_perovskite(cls, host: str) -> str:
        parse_formula(host)
        return host

    @field_validator("budget", mode="before")
    @classmethod
    def _bare_number(cls, given: object) -> object:
        return {"calculations": given} if isinstance(given, int | float | str) else given

    @field_validator("objective", mode="before")
    @classmethod
    def _any_spelling(cls, given: object) -> object:
        name = "_".join(str(given).lower().replace("-", " ").split())
        return "formation_energy" if name == "e_form" else name

    @property
    def setup(self) -> str:
        """Names the results that are ranked together. A cell too small to tilt lies higher."""
        cramped = self.cell.atoms and self.cell.atoms % 20
        return digest([self.engine.setup, self.cell.atoms]) if cramped else self.engine.setup

    @cached_property
    def space(self) -> Space:
        return Space(parse_formula(self.host), self.sites)
