"""The campaign file's schema."""

from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    BeforeValidator,
    Field,
    PlainSerializer,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from perovflow.campaign.file.picks import Picks, goal_of, texts
from perovflow.chemistry.candidates import Candidates
from perovflow.chemistry.composition import Perovskite
from perovflow.chemistry.formulas import parse_formula
from perovflow.engines.base import Engine
from perovflow.engines.choice import AnyEngine
from perovflow.engines.potential import Potential
from perovflow.errors import InputError
from perovflow.execution.choice import AnyExecutor
from perovflow.execution.local import Local
from perovflow.learning.goal import Goal, objective
from perovflow.learning.registered import for_loops
from perovflow.properties.base import Property
from perovflow.properties.registry import of_compounds, property_named
from perovflow.records import Quantity, digest
from perovflow.settings import NamedPath, Settings, beside_source, plain_choice
from perovflow.stores.profiles import Profile, SQLiteProfile
from perovflow.structures.cell import Cell
from perovflow.structures.files import is_file_name
from perovflow.structures.hosts import Host
from perovflow.thermo.sources import OFFLINE, phase_source
from perovflow.thermo.stability import Conditions
from perovflow.workflows.study import Study
from perovflow.workflows.vacancy import VacancySettings
from perovflow.workflows.verdicts import METASTABLE

Texts = Annotated[tuple[str, ...], BeforeValidator(texts)]


class Budget(Settings):
    """When to stop picking. A bare number means `calculations`."""

    calculations: int | None = Field(
        None,
        ge=1,
        description="Candidates to compute, failed ones included. Elements, competing phases, "
        "vacancies, an undoped host and verification are extra.",
    )
    core_hours: float | None = Field(
        None, gt=0, description="For all that it runs. Calculations in progress may overshoot it."
    )
    left_to_find: float | None = Field(
        None, gt=0, description="Stop early, once fewer finds than this are expected, such as 0.1."
    )

    @model_validator(mode="after")
    def _has_a_limit(self) -> "Budget":
        if self.calculations is None and self.core_hours is None:
            raise InputError("give calculations, core_hours or both.")
        return self


class VerifySettings(Settings):
    """A bare number means `top`."""

    section: ClassVar[str] = "verify"

    top: int = Field(3, ge=0, description="The best candidates to verify at the end; 0 for none.")
    engine: AnyEngine | None = Field(None, description="By default the campaign's.")
    metastable: float = Field(
        METASTABLE, gt=0, description="Up to this far above the hull is metastable, in eV/atom."
    )


class Common(Settings):
    """What a campaign of either kind has."""

    engine: AnyEngine = Field(
        Potential(), description="potential, vasp or gpaw: a name, or `name:` with settings."
    )
    picks: Picks = Field(Picks(), description="How candidates are picked.")
    verify: VerifySettings = Field(VerifySettings(), description="What is checked at the end.")
    budget: Budget = Field(Budget(calculations=30), description="When to stop.")
    seed: int = Field(0, ge=0, description="With one worker, the same seed gives the same picks.")
    store: Profile = Field(
        SQLiteProfile(),
        description="sqlite or mongodb: a name, `type:` with settings, or a file of them.",
    )
    executor: AnyExecutor = Field(
        Local(), description="local, slurm, pbs or fireworks: a name, or `type:` with settings."
    )
    site: NamedPath | None = Field(None, description="A site file, unless `--site` names one.")

    _site_vasp: dict[str, Any] = PrivateAttr({})

    @field_validator("competing_phases", check_fields=False)
    @classmethod
    def _source(cls, given: str | Path, info: ValidationInfo) -> str | Path:
        return phase_source(given, beside_source(Path(), info))

    @model_validator(mode="before")
    @classmethod
    def _bare_numbers(cls, given: Any) -> Any:
        short = {"budget": "calculations", "verify": "top"}

        def spelt_out(key: object, value: object) -> object:
            field = short.get(str(plain_choice(key)))
            if field == "top" and (isinstance(value, bool) or value in ("no", "yes", "off", "on")):
                return {} if value in (True, "yes", "on") else {"top": 0}
            return {field: value} if field and isinstance(value, int | float | str) else value

        return (
            {k: spelt_out(k, v) for k, v in given.items()} if isinstance(given, Mapping) else given
        )

    @field_validator("picks")
    @classmethod
    def _known_model(cls, picks: Picks) -> Picks:
        for_loops(picks.model)
        return picks

    @cached_property
    def goal(self) -> Goal:
        return goal_of(self.model_dump(include={"objective", "constraints", "picks"}))

    @property
    def properties(self) -> list[Property]:
        """Those of its objectives and constraints."""
        return [property_named(name) for name in self.goal.quantities]

    @property
    def quantities(self) -> dict[str, Quantity]:
        """How they are shown."""
        conditions = getattr(self, "conditions", Conditions())
        return {each.name: each.shown(conditions) for each in self.properties}

    @property
    @abstractmethod
    def aim(self) -> str:
        """Its goal, in a line."""

    @property
    def engines(self) -> list[Engine]:
        """All that it runs."""
        verifier = self.verify.engine
        return [self.engine, verifier] if verifier and self.verify.top else [self.engine]

    def verifying_study(self) -> Study:
        """Another engine's verifications have a setup of their own."""
        engine = self.verify.engine or self.engine
        return Study(engine, self.setup if engine == self.engine else engine.setup)

    def on_one_scale(self) -> Self:
        """With engines whose energies it may subtract. Raises InputError if it has no such."""
        return self

    @property
    @abstractmethod
    def elements(self) -> set[str]: ...

    @property
    @abstractmethod
    def setup(self) -> str:
        """Names the results that are ranked together."""


class Campaign(Candidates, Common):
    """A host, what may replace its cations, and how much to compute."""

    section: ClassVar[str] = "compositions"

    cell: Cell = Field(Cell(), description="The supercell.")
    objective: Annotated[Texts, PlainSerializer(", ".join)] = Field(
        ("e_above_hull",),
        description="The property to minimise, such as e_above_hull or formation_energy. "
        "`max NAME` maximises; two give a Pareto front.",
    )
    constraints: Texts = Field((), description="Such as [3.85 < lattice_constant < 3.95].")
    competing_phases: str | Path = Field(
        OFFLINE, description="offline, materials_project, optimade, a table, or a file of entries."
    )
    conditions: Conditions = Field(
        Conditions(), description="A temperature opens the hull to oxygen."
    )
    vacancies: VacancySettings = Field(VacancySettings(), description="For the vacancy energy.")

    @field_validator("host")
    @classmethod
    def _formula_or_file(cls, host: str, info: ValidationInfo) -> str:
        if is_file_name(host):
            return str(beside_source(Path(host), info))
        parse_formula(host)
        return host

    @field_validator("objective")
    @classmethod
    def _spelt_alike(cls, given: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(
            "max " * (sign < 0) + property_named(name).name for name, sign in map(objective, given)
        )

    @model_validator(mode="after")
    def _has_a_goal(self) -> "Campaign":
        of_compounds(self.goal.quantities, self.engine)
        return self

    @property
    def aim(self) -> str:
        return ", ".join([*self.objective, *self.constraints])

    @cached_property
    def host_cell(self) -> Host | None:
        return Host.read(Path(self.host)) if self.host and is_file_name(self.host) else None

    @property
    def host_composition(self) -> Perovskite | None:
        return self.host_cell.composition if self.host_cell else super().host_composition

    @property
    def cramped(self) -> bool:
        """Whether its cells are too small to tilt, and so lie higher."""
        return bool(self.cell.atoms and self.cell.atoms % 20)

    @property
    def setup(self) -> str:
        unusual = [
            self.cramped and self.cell.atoms,
            self.cell.choices,
            self.host_cell and self.host_cell.name,
        ]
        return (
            digest([self.engine.setup, *filter(None, unusual)])
            if any(unusual)
            else self.engine.setup
        )
