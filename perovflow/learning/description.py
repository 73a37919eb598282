"""Rows as a regression sees them: descriptors, and guesses at their energies."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from perovflow.learning.features import Floats
from perovflow.learning.gp import tensor
from perovflow.learning.kernel import Inputs

Rows = slice | NDArray[np.intp] | NDArray[np.bool_]


@dataclass(frozen=True)
class Described:
    """`energies` are in eV/atom:

    binaries   the lowest mixture of binary oxides
    strain     a rule of thumb for the height above the hull
    oxides     the lowest mixture of all the shipped competing phases
    hot        the same, when oxygen can escape into hot air
    e_form     the compound's own, from the starter table or from the potential
    reduction  a rule of thumb for an oxygen vacancy, in eV for each
    """

    shares: Floats
    descriptors: Floats
    energies: dict[str, Floats] = field(default_factory=dict)
    sources: dict[str, Floats] = field(default_factory=dict)  # each one's prediction

    def __len__(self) -> int:
        return len(self.descriptors)

    def __getitem__(self, rows: Rows) -> "Described":
        energies, sources = (
            {k: v[rows] for k, v in d.items()} for d in (self.energies, self.sources)
        )
        return Described(self.shares[rows], self.descriptors[rows], energies, sources)

    @classmethod
    def stack(cls, parts: Sequence["Described"]) -> "Described":
        return cls(
            np.concatenate([part.shares for part in parts]),
            np.concatenate([part.descriptors for part in parts]),
            {k: np.concatenate([part.energies[k] for part in parts]) for k in parts[0].energies},
            {k: np.concatenate([part.sources[k] for part in parts]) for k in parts[0].sources},
        )

    def with_e_form(self, e_form: Floats) -> "Described":
        return replace(self, energies=self.energies | {"e_form": e_form})

    @property
    def guesses(self) -> dict[str, Floats]:
        """What a target might simply be, but for an offset. The best known come last."""
        e, found = self.energies, {"nothing": np.zeros(len(self))}
        plain = "reduction", "binaries", "strain", "oxides", "e_form"
        found |= {name: e[name] for name in plain if name in e}
        if "e_form" in e and "hot" in e:
            found["hot e_above_hull"] = e["e_form"] - e["hot"]
            found["e_above_hull"] = e["e_form"] - e["oxides"]
        return found | self.sources

    @property
    def mixed(self) -> NDArray[np.bool_]:
        """Which rows have several elements on a site."""
        return (self.shares > 0).sum(axis=(1, 2)) > 2

    def columns(self, source_scales: Sequence[float], vacancy_scale: float = 0) -> Floats:
        e, columns = self.energies, [self.descriptors]
        if "binaries" in e:
            columns += [e["binaries"] / 0.25]
        if "oxides" in e:
            columns += [(e["oxides"] - e["binaries"]) / 0.1, (e["oxides"] - e["hot"]) / 0.08]
        if "e_form" in e and "oxides" in e:
            columns += [(e["e_form"] - e["oxides"]) / 0.04]
        elif "e_form" in e:
            columns += [(e["e_form"] - e["binaries"]) / 0.1]
        if vacancy_scale:
            columns += [e["reduction"] / vacancy_scale]
        scaled = [v / scale for v, scale in zip(self.sources.values(), source_scales, strict=True)]
        return np.column_stack(columns + scaled)

    def inputs(
        self, source_scales: Sequence[float], centre: Floats, vacancy_scale: float = 0
    ) -> Inputs:
        columns = self.columns(source_scales, vacancy_scale)
        return Inputs(tensor(self.shares), tensor(columns - centre))
