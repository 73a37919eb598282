"""Competing phases from the potential: those that ship with perovflow, and their hull."""

import csv
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from itertools import combinations
from typing import NamedTuple

from perovflow.chemistry.elements import LOWEST_VALENCE, NONMETALS
from perovflow.chemistry.notation import element_counts
from perovflow.thermo.hull import Hull

# eV/atom. A phase this near the potential's hull may be on DFT's.
KEPT_WITHIN = 0.02
OFFLINE_CATIONS = set(LOWEST_VALENCE) - NONMETALS - {"Ra", "Am"}  # the potential lacks those two

System = tuple[str, ...]  # one or two cations, in alphabetical order


class Phase(NamedTuple):
    formula: str
    prototype: str
    cations: str  # in the order of the prototype's sites
    e_form: float


def hull_of(phases: Iterable[Phase]) -> Hull:
    return Hull.of([(p.formula, element_counts(p.formula), p.e_form) for p in phases])


def data_rows(name: str) -> list[list[str]]:
    """A table that ships with perovflow, without its comments and header."""
    lines = (files("perovflow") / "data" / name).read_text("utf-8").splitlines()
    return list(csv.reader(line for line in lines if not line.startswith("#")))[1:]


@cache
def shipped_phases() -> dict[System, list[Phase]]:
    """A system that was searched and has no low phase is there too, with none."""
    found: dict[System, list[Phase]] = {}
    for formula, prototype, cations, e_form in data_rows("phases.csv"):
        listed = found.setdefault(tuple(sorted(cations.split())), [])
        if formula:
            listed.append(Phase(formula, prototype, cations, float(e_form)))
    return found


def subsystems(systems: Iterable[Iterable[str]], largest: int = 99) -> set[tuple[str, ...]]:
    ordered = {tuple(sorted(system)) for system in systems}
    return {
        part
        for whole in ordered
        for k in range(1, min(len(whole), largest) + 1)
        for part in combinations(whole, k)
    }
