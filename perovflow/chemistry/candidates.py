"""The settings that span a space and screen it."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from perovflow.chemistry.composition import MAX_DELTA, NONE, Occupancy, Perovskite
from perovflow.chemistry.doping import Doping, Shares, Sites, listed
from perovflow.chemistry.elements import SITES, element
from perovflow.chemistry.fillings import Numbers, SiteSpace
from perovflow.chemistry.formulas import nominal, parse_formula
from perovflow.chemistry.notation import lacks_oxygen
from perovflow.chemistry.screening import Ions, Screens, balance
from perovflow.chemistry.space import Compensation, ListedSpace, ProductSpace, Space
from perovflow.chemistry.stoichiometries import FAMILIES
from perovflow.errors import InputError
from perovflow.settings import Settings, beside_source, plain_choice


def _family(given: object) -> str:
    name = re.sub("[′\N{RIGHT SINGLE QUOTATION MARK}]", "'", str(given).upper()).translate(
        str.maketrans("₂₃₆", "236")
    )
    if (name := name.replace("B'BO", "BB'O")) not in FAMILIES:
        raise InputError(f"unknown family '{given}'. The families are {', '.join(FAMILIES)}.")
    return name


def _exclusion(given: object) -> str:
    """A formula, or elements that must not meet, as in Ba+Co."""
    with suppress(InputError):
        return "+".join(sorted({element(part) for part in str(given).split("+")}))
    return parse_formula(str(given)).formula


@dataclass(frozen=True)
class Screened:
    passed: NDArray[np.bool_]  # by number in the space
    rejected: dict[str, int]  # by the first screen that each failed


class Candidates(Settings):
    """Which compositions there are to pick from."""

    host: str | None = Field(
        None,
        description="A perovskite formula, or a structure file. It fills what is not doped.",
    )
    sites: Sites = Field(Sites(), description="The dopants of each site.")
    max_dopants: int | None = Field(None, ge=1, description="The most on both sites together.")
    families: Annotated[tuple[str, ...], BeforeValidator(listed(_family, r"[,;\s]+"))] = Field(
        (), description=f"Instead of a host and fractions: {', '.join(FAMILIES)}."
    )
    formulas: tuple[str, ...] | Path = Field(
        (), description="Instead of a host and dopants: a list of formulas, or a table of them."
    )
    oxygen_deficiency: Shares = Field(
        (NONE,), description="The values of δ in ABO3-δ, up to 0.5: a list or a range."
    )
    compensation: Annotated[Compensation, BeforeValidator(plain_choice)] = Field(
        "holes",
        description="What balances a lack of positive charge: holes, oxygen vacancies, or both, "
        "in that order. For a host that ends in -δ the default is both.",
    )
    exclude: Annotated[tuple[str, ...], BeforeValidator(listed(_exclusion, r";|,\s"))] = Field(
        (), description="Formulas, elements, or elements that must not meet, as in Ba+Co."
    )
    screens: Screens = Field(
        Screens(), description="What a candidate must satisfy; false turns one off."
    )

    @field_validator("formulas", mode="before")
    @classmethod
    def _list_or_table(cls, given: Any, info: ValidationInfo) -> tuple[str, ...] | Path:
        if isinstance(given, str | Path) and re.search(r"\.[A-Za-z]{2,}$", str(given)):
            return beside_source(Path(given), info)
        if isinstance(given, str):
            given = re.split(r";|,\s", given)
        if not isinstance(given, list | tuple):
            raise InputError("give a list of formulas, or a table's file.")
        return tuple(parse_formula(str(formula)).formula for formula in given)

    @model_validator(mode="after")
    def _one_kind_of_space(self) -> "Candidates":
        doped = self.sites.A.dopants or self.sites.B.dopants
        if self.formulas and (self.families or doped or any(self.oxygen_deficiency)):
            raise InputError("formulas list the space, so leave out what else would span it.")
        if self.families and self.host:
            raise InputError("families take their elements from the sites, and need no host.")
        if not (self.host or self.formulas or (self.sites.A.dopants and self.sites.B.dopants)):
            raise InputError("host: this key is required, unless formulas or both sites are given.")
        if max(self.oxygen_deficiency) > MAX_DELTA:
            raise InputError("oxygen_deficiency: δ can be at most 0.5.")
        if any(self.oxygen_deficiency) and self.compensation != "holes":
            raise InputError("compensation by vacancies sets δ, so leave out oxygen_deficiency.")
        chosen = "compensation" in self.model_fields_set or any(self.oxygen_deficiency)
        if not chosen and lacks_oxygen(self.host or ""):
            vars(self).update(compensation="both")
        return self

    @property
    def host_composition(self) -> Perovskite | None:
        return nominal(self.host) if self.host else None

    @cached_property
    def space(self) -> Space:
        if isinstance(self.formulas, Path):
            from perovflow.chemistry.listing import read_compounds

            return ListedSpace(read_compounds(self.formulas).perovskites, self.compensation)
        if self.formulas:
            return ListedSpace([parse_formula(f) for f in self.formulas], self.compensation)
        host = self.host_composition or Perovskite(Occupancy(), Occupancy())
        dopings = [self.sites.A, self.sites.B]
        if self.families:
            dopings = [
                Doping(dopants=d.dopants, fractions=(Fraction(1, 2), Fraction(1))) for d in dopings
            ]
        a, b = map(SiteSpace, SITES, (host.a, host.b), dopings)
        counts = [
            pair
            for pair in product(range(len(a.sizes)), range(len(b.sizes)))
            if sum(pair) <= (self.max_dopants or sum(pair))
            and (not self.families or pair in map(FAMILIES.get, self.families))
        ]
        own = host.delta and not any(self.oxygen_deficiency)
        deltas = [host.delta] if own else self.oxygen_deficiency
        return ProductSpace(a, b, counts, deltas, self.compensation)

    @property
    def elements(self) -> set[str]:
        return self.space.elements - set(self.exclude)

    def verdicts(self) -> Iterator[tuple[Numbers, Ions, dict[str, NDArray[np.bool_]]]]:
        """A stretch of the space at a time, with those that fail each screen."""
        together = [text.split("+") for text in self.exclude if not text[-1].isdigit()]
        named = [self.space.number(parse_formula(t)) for t in self.exclude if t[-1].isdigit()]
        for numbers in self.space.chunks():
            rows = self.space.compositions(numbers)
            excluded = np.isin(numbers, [number for number in named if number is not None])
            for symbols in together:
                excluded |= np.all([rows.has(symbol) for symbol in symbols], axis=0)
            ions = balance(rows)
            failed = {"exclude": excluded} if self.exclude else {}
            yield numbers, ions, failed | self.screens.failures(ions)

    def screened(self) -> Screened:
        passed, rejected = np.ones(self.space.size, dtype=bool), Counter[str]()
        for numbers, _, failures in self.verdicts():
            chunk = passed[numbers[0] : numbers[-1] + 1]
            for name, failed in failures.items():
                rejected[name] += int((chunk & failed).sum())
                chunk &= ~failed
        if not passed.any():
            causes = ", ".join(f"{n:,} fail '{name}'" for name, n in rejected.items() if n)
            raise InputError(
                f"The space is empty: of its {self.space.size:,} compositions, {causes}. "
                "Change the dopants or fractions, or widen the screens."
            )
        return Screened(passed, dict(rejected))
