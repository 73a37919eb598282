"""The settings of a composition's cell: its size, its tilts and its ordering."""

import math
import re
from fractions import Fraction
from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field, field_validator, model_validator

from perovflow.chemistry.composition import Occupancy, Perovskite
from perovflow.errors import InputError
from perovflow.settings import Settings
from perovflow.structures.glazer import AUTO, USUAL, Wave, glazer, waves_of
from perovflow.structures.ordering import NAMED
from perovflow.structures.supercell import MAX_ATOMS, base_units

SEARCH = "search"


def _nearest(site: Occupancy, units: int) -> dict[str, Fraction]:
    """The closest whole numbers of atoms, keeping every element where there is room."""
    counts = {symbol: int(len(site) <= units) for symbol, _ in site}
    while sum(counts.values()) < units:
        counts[max(site, key=lambda term: term[1] * units - counts[term[0]])[0]] += 1
    return {symbol: Fraction(count, units) for symbol, count in counts.items()}


def _distance(first: Perovskite, second: Perovskite) -> Fraction:
    pairs = ((first.a, dict(second.a)), (first.b, dict(second.b)))
    cations = (abs(x - other.get(e, 0)) for site, other in pairs for e, x in site)
    return sum(cations, abs(first.delta - second.delta))


def _tilt(given: object) -> str:
    name = str(given).strip().lower()
    return name if name in (AUTO, SEARCH) else glazer(name)


def _ordering(given: object) -> object:
    return re.sub(r"rock.?salt", "rock salt", str(given).strip().lower())


Ordering = Annotated[
    Literal["dispersed", "rock salt", "layered", "columnar", "sqs", "search"],
    BeforeValidator(_ordering),
]


class Orderings(Settings):
    """A named ordering applies where a site is two elements 1:1; other mixtures are dispersed."""

    section: ClassVar[str] = "ordering"
    A: Ordering = Field("dispersed", description="On the twelve-coordinated site.")
    B: Ordering = Field("dispersed", description="On the octahedral site.")

    @model_validator(mode="before")
    @classmethod
    def _one_for_both(cls, given: object) -> object:
        return {"A": given, "B": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _whole_cell(self) -> "Orderings":
        if self.A != self.B and {self.A, self.B} & {"sqs", SEARCH}:
            raise InputError("sqs and search apply to both sites at once.")
        return self


class Cell(Settings):
    """The supercell. A composition is never rounded to fit it."""

    section: ClassVar[str] = "cell"
    atoms: int | None = Field(
        None,
        ge=5,
        le=MAX_ATOMS,
        description="Atoms in every cell, a multiple of 5. `auto` takes for each composition the "
        "smallest that holds it exactly, with its tilts: by default a multiple of 20.",
    )
    max_atoms: int = Field(200, ge=20, le=MAX_ATOMS, description="The limit for `auto`.")

    tilt: Annotated[str, BeforeValidator(_tilt)] = Field(
        AUTO,
        description="A Glazer system such as a-a-a-, none, or search. `auto` is a-a-c+, or the "
        "tilts of the host's file.",
    )
    ordering: Orderings = Field(
        Orderings(),
        description="dispersed, rock salt, layered, columnar, sqs or search; for both sites, "
        "or for each.",
    )

    @field_validator("atoms", mode="before")
    @classmethod
    def _auto(cls, given: object) -> object:
        return None if str(given).strip().lower() == "auto" else given

    @field_validator("atoms")
    @classmethod
    def _whole_units(cls, atoms: int | None) -> int | None:
        if atoms and atoms % 5:
            raise InputError(f"{atoms} is not a multiple of 5, the atoms in ABO3.")
        return atoms

    @property
    def searched(self) -> bool:
        return SEARCH in (self.tilt, self.ordering.A)

    @property
    def choices(self) -> dict[str, object]:
        """What sets its starts apart from the default's."""
        return self.departures(exclude={"atoms", "max_atoms"})

    @property
    def waves(self) -> tuple[Wave, ...]:
        """The alternations that the cell must have room for."""
        tilts = waves_of(USUAL if self.tilt in (AUTO, SEARCH) else self.tilt)
        named = (NAMED[name] for name in (self.ordering.A, self.ordering.B) if name in NAMED)
        return tuple(sorted({*tilts, *named}))

    def units(self, perovskite: Perovskite, period: int = 0) -> int:
        """Formula units in this composition's cell, a multiple of `period` if the host has one."""
        chosen = self.tilt not in (AUTO, SEARCH)
        step = base_units(self.waves)
        if period:
            step = (
                math.lcm(period, base_units(tuple(sorted(waves_of(self.tilt)))))
                if chosen
                else period
            )
        if self.atoms and self.atoms % (5 * step) and chosen and not period:
            raise InputError(f"cell.atoms: these tilts need a multiple of {5 * step}.")
        largest = max(step, self.max_atoms // 5)
        allowed = [self.atoms // 5] if self.atoms else range(step, largest + 1, step)
        for units in allowed:
            if units % perovskite.units == 0:
                return units
        fitting = {
            n: Perovskite.of(
                _nearest(perovskite.a, n),
                _nearest(perovskite.b, n),
                Fraction(min(round(perovskite.delta * n), n // 2), n),
            )
            for n in allowed
        }
        units = min(fitting, key=lambda n: _distance(perovskite, fitting[n]))
        shares = ", ".join(f"{e} {x}" for e, x in fitting[units].a + fitting[units].b if x < 1)
        needed = 5 * math.lcm(perovskite.units, step)
        room = f"{self.atoms} atoms" if self.atoms else f"up to {self.max_atoms} atoms (max_atoms)"
        raise InputError(
            f"{perovskite.formula} does not fit a cell of {room}; a cell of {needed} would hold "
            f"it. The nearest composition that fits is {fitting[units].formula}"
            f"{f' ({shares})' if shares else ''}, in {5 * units} atoms."
        )
