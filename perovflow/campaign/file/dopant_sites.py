"""The file of a campaign over dopants in any host."""

import math
import re
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from ase import Atoms
from ase.constraints import FixAtoms
from pydantic import (
    BeforeValidator,
    Field,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from perovflow.campaign.file.picks import Picks
from perovflow.campaign.file.schema import Common, VerifySettings
from perovflow.chemistry.elements import element
from perovflow.engines.base import Engine
from perovflow.engines.choice import load_engine
from perovflow.engines.dft import by_element
from perovflow.errors import InputError
from perovflow.records import digest
from perovflow.settings import beside_source, plain_choice
from perovflow.structures.configurations import Configurations
from perovflow.structures.files import is_file_name, read_structure
from perovflow.structures.sites import Substitute
from perovflow.structures.slabs import fixed_atoms, lepidocrocite, spans, vacuum_axes
from perovflow.structures.supercell import MAX_ATOMS
from perovflow.thermo.corrections import hubbard_metals
from perovflow.thermo.dopants import Reservoir, switches_u
from perovflow.thermo.sources import OFFLINE
from perovflow.workflows.dopants import DopedHost, Doping
from perovflow.workflows.reservoirs import reservoir

MONOLAYER, MONOLAYER_CELL = "lepidocrocite", (6, 5, 1)
WIDTH = 7.5  # Å, the least of a supercell that is not given
LIMITS = ("elements", "oxygen_rich", "oxygen_poor")


def _items(given: Any, separators: str) -> list[Any]:
    if isinstance(given, list | tuple | range):
        return list(given)
    return re.split(separators, str(given).strip(" ,;"))


def _dopants(given: Any) -> list[str]:
    return list(dict.fromkeys(map(element, _items(given, r"[,;\s]+"))))


def _counts(given: Any) -> list[int]:
    """Numbers and ranges: 4, [1, 2, 8], '1 to 30', '1-4, 8' or {from: 1, to: 30}."""
    if isinstance(given, dict):
        ends = {str(plain_choice(key)): value for key, value in given.items()}
        if not {"to"} <= set(ends) <= {"from", "to"}:
            raise InputError("a range of counts has the keys from and to.")
        given = f"{ends.get('from', 1)} to {ends['to']}"
    found = set[int]()
    for item in _items(given, r"[,;]\s*|(?<=\d) +(?=\d)"):
        parts = re.fullmatch(
            r"(\d{1,4})(?: *(?:to|\.\.|[-\N{EN DASH}]) *(\d{1,4}))?", str(item), re.I
        )
        if not parts or not 0 < int(parts[1]) <= int(parts[2] or parts[1]):
            raise InputError(
                f"'{item!s:.40}' is no count of dopants, and no range such as 1 to 30."
            )
        found.update(range(int(parts[1]), int(parts[2] or parts[1]) + 1))
    return sorted(found)


def _potentials(given: Any) -> Any:
    if not isinstance(given, str):
        return by_element(given)
    if (name := re.sub("^o_", "oxygen_", str(plain_choice(given)))) not in LIMITS:
        raise InputError(f"give {', '.join(LIMITS)}, or eV by element, as in {{O: -1.2}}.")
    return name


def _without_switch(engine: Engine, metals: set[str], host: Atoms) -> Engine:
    """VASP leaves U off, as it is in the host. A potential cannot be told to."""
    if engine.scale != "mp":
        return engine
    names = " and ".join(sorted(metals))
    if hubbard_metals(set(host.symbols)):
        raise InputError(
            f"counts: with no O or F left, {names} would lose the U that it has in the host, and "
            "the two energies could not be subtracted. Leave at least one."
        )
    if engine.origin != "dft":
        raise InputError(
            f"{engine.label} has learnt {names} with U beside O or F and without U elsewhere, so "
            "it puts this host and its doped cells on two scales, and their difference would be "
            "wrong by several eV. Use the engine vasp or gpaw."
        )
    return load_engine(engine.changed({"incar": {"LDAU": False}}))


class DopantCampaign(Common):
    """A host's structure, the sites that dopants may take, and how much to compute."""

    section: ClassVar[str] = "dopant_sites"

    host: str = Field(description=f"A structure file, or {MONOLAYER} for the TiO2 monolayer.")
    supercell: Annotated[
        tuple[PositiveInt, PositiveInt, PositiveInt] | None,
        BeforeValidator(lambda given: _items(given, r"[xX×,\s]+")),
    ] = Field(None, description=f"Multiples of its cell. By default at least {WIDTH} Å wide.")
    substitute: Substitute = Field(description="The sites that dopants may take.")
    dopants: Annotated[tuple[str, ...], BeforeValidator(_dopants)] = Field(
        min_length=1, description="One at a time, in this order, each with a share of the budget."
    )
    counts: Annotated[
        tuple[int, ...],
        BeforeValidator(lambda given: given if given in ([], ()) else _counts(given)),
    ] = Field(
        (),
        description="Dopants in the cell, as 1 to 30. By default up to a quarter of the sites.",
    )
    draws: int = Field(0, ge=0, description="Random ones of each count, before any are picked.")
    objective: Annotated[Literal["e_dopant"], BeforeValidator(plain_choice)] = Field(
        "e_dopant", description="The formation energy for each dopant, in eV."
    )
    chemical_potentials: Annotated[
        str | dict[str, Annotated[float, Field(ge=-20, le=0)]], BeforeValidator(_potentials)
    ] = Field(
        "elements",
        description="elements (O2 and the bulk metal); oxygen_rich or oxygen_poor, as competing "
        "phases bound them; or eV below the elements, as in {O: -1.2}.",
    )
    competing_phases: str | Path = Field(
        OFFLINE, description="For those bounds: offline, materials_project, optimade, or a file."
    )
    oxygen_correction: bool = Field(
        True, description="Whether oxygen gets the MP2020 correction, on a scale that has one."
    )

    verify: VerifySettings = Field(
        VerifySettings(top=0), description="What is checked at the end; by default nothing."
    )

    @field_validator("picks")
    @classmethod
    def _no_tables(cls, picks: Picks) -> Picks:
        if picks.sources:
            raise InputError("a table of compounds says nothing of where dopants sit.")
        return picks

    @field_validator("host")
    @classmethod
    def _built_in_or_file(cls, host: str, info: ValidationInfo) -> str:
        if host.lower() == MONOLAYER:
            return MONOLAYER
        if not (is_file_name(host) or beside_source(Path(host), info).is_file()):
            raise InputError(
                f"to substitute an element's sites, give a structure file or {MONOLAYER}. "
                "A perovskite formula is doped on its sites A and B."
            )
        return str(beside_source(Path(host), info))

    @cached_property
    def cell(self) -> Atoms:
        """The undoped supercell."""
        built_in = self.host == MONOLAYER
        unit = lepidocrocite() if built_in else read_structure(Path(self.host))
        unit.set_constraint(FixAtoms(fixed_atoms(unit)))
        empty = vacuum_axes(unit)
        wide = [1 if k in empty else math.ceil(WIDTH / s) for k, s in enumerate(spans(unit))]
        times = self.supercell or (MONOLAYER_CELL if built_in else wide)
        if any(times[k] > 1 for k in empty):
            raise InputError(
                f"supercell: the host's vacuum is along axis {empty[0] + 1}, so keep 1 there."
            )
        if (count := len(unit) * math.prod(times)) > MAX_ATOMS:
            raise InputError(f"supercell: it has {count:,} atoms; the limit is {MAX_ATOMS:,}.")
        return unit.repeat(times)

    @cached_property
    def configurations(self) -> Configurations:
        rows = self.substitute.rows(self.cell)
        if self.substitute.element in self.dopants:
            raise InputError(f"dopants: {self.substitute.element} is what they replace.")
        if not len(free := rows[[row not in self.fixed for row in rows]]):
            raise InputError("substitute: all of those sites are fixed by selective dynamics.")
        if max(self.counts, default=1) > len(free):
            raise InputError(f"counts: {max(self.counts)} dopants do not fit {len(free)} sites.")
        return Configurations(self.cell, free, self.fixed)

    @cached_property
    def fixed(self) -> list[int]:
        return fixed_atoms(self.cell)

    @property
    def numbers(self) -> list[int]:
        """`counts`, or their default."""
        return list(self.counts or range(1, max(1, len(self.configurations.rows) // 4) + 1))

    @property
    def elements(self) -> set[str]:
        return {*self.cell.symbols, *self.dopants}

    @cached_property
    def doped_host(self) -> DopedHost:
        return DopedHost(self.cell, self.substitute.element, self.configurations)

    @property
    def aim(self) -> str:
        return f"{self.objective}, the lowest of each dopant"

    @property
    def setup(self) -> str:
        return digest([self.engine.setup, self.doped_host.name])

    def on_one_scale(self) -> Self:
        """The Materials Project gives a metal U only in a cell that has O or F. A dopant that
        turns U on or off would put the host and the doped cell on two scales."""
        host = self.doped_host
        cells = (host.counts(Doping(e, tuple(range(max(self.numbers))))) for e in self.dopants)
        if not (metals := set().union(*(switches_u(set(self.cell.symbols), c) for c in cells))):
            return self
        verifier = self.verify.engine and _without_switch(self.verify.engine, metals, host.cell)
        verify = self.verify.model_copy(update={"engine": verifier})
        engine = _without_switch(self.engine, metals, host.cell)
        return self.model_copy(update={"engine": engine, "verify": verify})

    @cached_property
    def _reservoirs(self) -> dict[tuple[str, str], Reservoir]:
        return {}

    def reservoir(self, dopant: str, engine: Engine) -> Reservoir:
        """The chemical potentials of the replaced element and of this dopant."""
        if (key := (dopant, engine.scale)) not in self._reservoirs:
            choice, correction = self.chemical_potentials, self.oxygen_correction
            self._reservoirs[key] = reservoir(
                self.doped_host, dopant, engine, choice, self.competing_phases, correction
            )
        return self._reservoirs[key]

    @model_validator(mode="after")
    def _potentials_are_used(self) -> Self:
        stated = (
            set(self.chemical_potentials) if isinstance(self.chemical_potentials, dict) else set()
        )
        if unused := sorted(stated - {self.substitute.element, *self.dopants}):
            raise InputError(f"chemical_potentials: {unused[0]} is neither replaced nor a dopant.")
        return self
