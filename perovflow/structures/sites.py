"""Chooses the sites of a host that dopants may take."""

from collections import Counter
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from ase import Atoms
from pydantic import BeforeValidator, Field, model_validator

from perovflow.chemistry.elements import element
from perovflow.errors import InputError
from perovflow.settings import Settings, plain_choice
from perovflow.structures.neighbours import Floats, Indices, pairs_within
from perovflow.structures.slabs import heights, spans, vacuum_axes

ANIONS = ["N", "O", "F", "S", "Cl", "Se", "Br", "Te", "I"]
REACH = 4.0  # Å
# A bond is at most so many times the atom's shortest: between ions, and in a metal.
LONGEST_IONIC, LONGEST_METALLIC = 1.3, 1.1

Symbol = Annotated[str, BeforeValidator(element)]


def bonds(atoms: Atoms) -> tuple[Indices, Indices, Floats]:
    """As `pairs_within`. In a compound with anions, only those between an anion and a cation."""
    i, j, vectors = pairs_within(atoms, REACH)
    anion, lengths = np.isin(atoms.symbols, ANIONS), np.linalg.norm(vectors, axis=1)
    if ionic := anion.any() and not anion.all():
        lengths[anion[i] == anion[j]] = np.inf
    shortest = np.full(len(atoms), REACH)
    np.minimum.at(shortest, i, lengths)
    kept = lengths < (LONGEST_IONIC if ionic else LONGEST_METALLIC) * shortest[i]
    return i[kept], j[kept], vectors[kept]


class Substitute(Settings):
    """A bare element means all of its sites."""

    section: ClassVar[str] = "substitute"
    element: Symbol = Field(description="What is replaced.")
    coordination: int | None = Field(None, ge=1, description="Only those with so many bonds.")
    face: Annotated[Literal["any", "top", "bottom", "both"], BeforeValidator(plain_choice)] = Field(
        "any", description="Of a slab, only the outermost on the top, the bottom or both."
    )
    depth: float = Field(1.0, gt=0, description="How far below the outermost they may be, in Å.")

    @model_validator(mode="before")
    @classmethod
    def _bare_element(cls, given: Any) -> Any:
        return {"element": given} if isinstance(given, str) else given

    def rows(self, host: Atoms) -> Indices:
        if not (chosen := host.symbols == self.element).any():
            raise InputError(
                f"substitute: the host, {host.get_chemical_formula()}, has no {self.element}."
            )
        counts = np.bincount(bonds(host)[0], minlength=len(host))
        if self.coordination and self.coordination not in counts[chosen]:
            found = sorted(Counter(counts[chosen].tolist()).items())
            raise InputError(
                f"substitute: no {self.element} has coordination {self.coordination}. There are "
                f"{' and '.join(f'{many} with {count}' for count, many in found)}."
            )
        rows = np.flatnonzero(chosen & (counts == (self.coordination or counts)))
        if self.face == "any":
            return rows
        if len(axes := vacuum_axes(host)) != 1:
            raise InputError(f"substitute: only a slab has a {self.face} face, and this is none.")
        z = heights(host, axes[0])[rows] * spans(host)[axes[0]]
        top, bottom = z > z.max() - self.depth, z < z.min() + self.depth
        return rows[{"top": top, "bottom": bottom, "both": top | bottom}[self.face]]
