"""jobflow Makers for users' own flows. Stored outputs name this module's path, so it must stay."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jobflow import Flow, Maker, job
from pydantic import BaseModel, Field
from pymatgen.core import Structure

from perovflow.campaign.file.loading import engine_and_cell
from perovflow.commands.given import as_composition
from perovflow.commands.relax import first_calculations, result_row
from perovflow.commands.vacancy import vacancy_rows
from perovflow.engines.choice import load_engine, potential_of
from perovflow.properties.base import Property
from perovflow.properties.hull_height import HULL_HEIGHT, competing_phases, with_hull
from perovflow.properties.registry import of_compounds
from perovflow.properties.vacancy_energy import VACANCY_ENERGY
from perovflow.records import Calculation, Judgement, Search, Verification
from perovflow.settings import names, validated
from perovflow.structures.families.perovskite import ORDERINGS_TRIED
from perovflow.structures.files import to_pymatgen
from perovflow.thermo.sources import OFFLINE
from perovflow.thermo.stability import Conditions
from perovflow.workflows.derived import derived
from perovflow.workflows.flows import recipe_flow
from perovflow.workflows.ground_state import GroundState, ground_state
from perovflow.workflows.recipes import NoResult, Recipe, finished
from perovflow.workflows.study import Study
from perovflow.workflows.vacancy import VacancySettings
from perovflow.workflows.verdicts import judged
from perovflow.workflows.verification import verification


class Relaxed(BaseModel):
    structure: Structure = Field(description="With `magmom`, after DFT.")
    formula: str
    energy: float = Field(description="Raw total energy of the cell, in eV.")
    e_form: float | None = Field(description="eV/atom.")
    engine: str
    dir_name: str


class VacancyEnergies(BaseModel):
    """In eV for each neutral oxygen vacancy."""

    formula: str
    e_vac: float
    e_vac_min: float
    e_vac_std: float
    e_vac_boltzmann: float
    delta: float
    delta_is_lower_bound: bool
    size_change: float | None
    oxygen_reference: str
    engine: str


@job(output_schema=Relaxed)
def _relaxed(values: dict[str, Any]) -> Relaxed:
    return Relaxed(**values)


@job(output_schema=VacancyEnergies)
def _vacancy_energies(values: dict[str, Any]) -> VacancyEnergies:
    return VacancyEnergies(**values)


@job(output_schema=Judgement)
def _judgement(values: dict[str, Any]) -> Judgement:
    return Judgement(**values)


@job
def _properties(values: dict[str, Any]) -> dict[str, Any]:
    return values


def _structure_output(result: Calculation) -> dict[str, Any]:
    if result.state != "done":
        raise NoResult(f"{result.formula} is {result.state}: {result.cause}")
    structure = to_pymatgen(atoms := result_row(result)["structure"])
    if atoms.has("initial_magmoms"):
        structure.add_site_property("magmom", atoms.get_initial_magnetic_moments().tolist())
    own = result.model_dump(include={"formula", "energy", "e_form", "engine"})
    return own | {"structure": structure, "dir_name": result.folder or str(Path.cwd())}


def _with_properties(
    first: Calculation, study: Study, wanted: list[Property]
) -> Recipe[Calculation]:
    (compound,) = yield from finished(first)
    for each in wanted:
        if each.recipe:
            compound = each.stored(compound, (yield from each.recipe(compound, study)), study)
    return compound


@dataclass
class _RecipeMaker(Maker):
    """Its flow relaxes a formula or a structure. A subclass goes on from there."""

    name: str = ""
    engine: str | dict[str, Any] = "potential"

    last_job = staticmethod(_relaxed)

    def __post_init__(self) -> None:
        """Checked now, and with its paths made absolute, since the jobs run elsewhere."""
        self.engine = engine_and_cell(self.engine)[0].settings

    def make(self, structure: Structure | str, prev_dir: str | Path | None = None) -> Flow:
        """`prev_dir` is for atomate2's flows, and is not read."""
        return recipe_flow(self, structure, self.last_job)

    def study(self, first: Calculation) -> Study:
        return Study(load_engine(self.engine))

    def first(self, structure: Structure | str) -> Calculation:
        cell = {name: getattr(self, name, None) for name in ("atoms", "tilt", "ordering")}
        return first_calculations([structure], self.engine, "relaxation", **cell)[1][0]

    def recipe(self, first: Calculation, study: Study) -> Recipe[Any]:
        return _with_properties(first, study, [])

    def output(self, value: Any, study: Study, ended: list[Calculation]) -> dict[str, Any]:
        return _structure_output(value)


@dataclass
class RelaxMaker(_RecipeMaker):
    """The flow of `perovflow.relax`."""

    name: str = "perovflow relax"
    atoms: int | None = None
    tilt: str | None = None
    ordering: str | None = None


@dataclass
class GroundStateMaker(_RecipeMaker):
    """The flow of `perovflow.ground_state`. Its output is the lowest structure."""

    name: str = "perovflow ground state"
    atoms: int | None = None
    top: int = 3

    def first(self, structure: Structure | str) -> Calculation:
        engine, cell = engine_and_cell(self.engine, atoms=self.atoms)
        search = Search(orderings=ORDERINGS_TRIED)
        return Study(potential_of(engine)).of_given(as_composition(structure), cell, search)

    def recipe(self, first: Calculation, study: Study) -> Recipe[GroundState]:
        return ground_state(first, study, self.top)

    def output(self, value: GroundState, study: Study, ended: list[Calculation]) -> dict[str, Any]:
        return _structure_output(value.structures[0][1] if value.structures else value.search)


@dataclass
class VacancyMaker(_RecipeMaker):
    """The flow of `perovflow.vacancy`."""

    name: str = "perovflow vacancy"
    temperature: float = 1073
    po2: float = 0.21
    atoms: int = 40
    sites: int = 6
    size_check: bool = True

    last_job = staticmethod(_vacancy_energies)

    def study(self, first: Calculation) -> Study:
        own = {name: getattr(self, name) for name in VacancySettings.model_fields}
        return Study(load_engine(self.engine), "", {"vacancies": validated(VacancySettings, own)})

    def first(self, structure: Structure | str) -> Calculation:
        return first_calculations([structure], self.engine, "vacancy")[1][0]

    def recipe(self, first: Calculation, study: Study) -> Recipe[Calculation]:
        return _with_properties(first, study, [VACANCY_ENERGY])

    def output(self, value: Calculation, study: Study, ended: list[Calculation]) -> dict[str, Any]:
        gas = validated(Conditions, {"temperature": self.temperature, "po2": self.po2})
        row = vacancy_rows(value, ended, gas)[0]
        if row["cause"]:
            raise NoResult(f"{row['formula']}: {row['cause']}")
        return {name: row[name] for name in VacancyEnergies.model_fields}


@dataclass
class _HullMaker(_RecipeMaker):
    atoms: int | None = None
    temperature: float | None = None
    po2: float = 0.21
    references: str = OFFLINE

    def _with_hull(self, first: Calculation) -> Study:
        assert first.start is not None
        gas = validated(Conditions, {"temperature": self.temperature, "po2": self.po2})
        study, systems = Study(load_engine(self.engine)), [set(first.start.geometry.symbols)]
        return with_hull(study, self.references, systems, [gas])[0]


@dataclass
class PropertyMaker(_HullMaker):
    """The flow of `perovflow.compute`. Its output has a key for each column of that table."""

    name: str = "perovflow compute"
    properties: str | Sequence[str] = "e_form"

    last_job = staticmethod(_properties)

    @property
    def _wanted(self) -> list[Property]:
        return of_compounds(names(self.properties), load_engine(self.engine))

    def study(self, first: Calculation) -> Study:
        return self._with_hull(first) if HULL_HEIGHT in self._wanted else super().study(first)

    def recipe(self, first: Calculation, study: Study) -> Recipe[Calculation]:
        return _with_properties(first, study, self._wanted)

    def output(self, value: Calculation, study: Study, ended: list[Calculation]) -> dict[str, Any]:
        compound, rows = derived(value, ended), [vars(c) for c in ended]
        found = _structure_output(compound)
        for each in self._wanted:
            found |= each.columns(compound, study, rows)
            if found[each.name] is None:
                raise NoResult(f"{compound.formula}: {compound.cause or found.get('why')}")
        return found


@dataclass
class VerificationMaker(_HullMaker):
    """The flow of `perovflow.verify`, for one perovskite. Its output is the verdict."""

    name: str = "perovflow verify"

    last_job = staticmethod(_judgement)

    def study(self, first: Calculation) -> Study:
        return self._with_hull(first)

    def first(self, structure: Structure | str) -> Calculation:
        engine, cell = engine_and_cell(self.engine, atoms=self.atoms)
        return Study(engine).of_given(as_composition(structure), cell)

    def recipe(self, first: Calculation, study: Study) -> Recipe[Verification]:
        (compound,) = yield from finished(first)
        yield from competing_phases(compound, study)
        return (yield from verification(compound, study))

    def output(self, value: Verification, study: Study, ended: list[Calculation]) -> dict[str, Any]:
        hull, rows = study.options["hull"], {c.id: vars(c) for c in ended}
        hull.learn(row for row in rows.values() if row["kind"] == "phase")
        return judged(value, rows.get(value.calculation), hull).model_dump()
