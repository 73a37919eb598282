"""The networks of A Pragmatic Transfer Learning Approach for Oxygen Vacancy Formation Energies in
Oxidic Ceramics: six site averages, at most two hidden layers of five, and a direct transfer.

They are so small that all folds, topologies and sets of features are trained as one padded tensor.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise, product

import numpy as np
import torch
from torch import Tensor

from perovflow.chemistry.composition import Compositions
from perovflow.chemistry.elements import SITES
from perovflow.chemistry.screening import balance
from perovflow.errors import InputError
from perovflow.learning.dataset import Dataset
from perovflow.learning.features import Floats
from perovflow.learning.validation import Indices, random_folds

FEATURES = ("EN_A", "EN_B", "r_A", "r_B", "m_A", "m_B")
WIDEST, FOLDS = 5, 10
# The paper leaves these unsaid, and its activation too. They were set on ABO3 of Mn and Ni.
STEPS, RATE, BATCH = 300, 0.05, 256
DECAY = 0.5  # of the weights, times the count of rows


@dataclass(frozen=True)
class Topology:
    used: list[str]  # of FEATURES
    width: int
    depth: int  # hidden layers
    bias: bool

    def __str__(self) -> str:
        """As the paper writes it: 5×5×1 + 6 bias."""
        sizes = "×".join(map(str, [len(self.used), *[self.width] * self.depth, 1]))
        return f"{sizes} + {(self.width * self.depth + 1) * self.bias} bias"


def topologies(used: Sequence[str]) -> list[Topology]:
    shapes = product(range(2, WIDEST + 1), (1, 2), (False, True))
    return [Topology(list(used), *shape) for shape in shapes]


@cache
def _constants(symbol: str) -> tuple[float, float]:
    from pymatgen.core import Element

    return Element(symbol).X, float(Element(symbol).atomic_mass)


def site_averages(compositions: Compositions) -> Floats:
    """A column for each of FEATURES: Pauling's scale, Å at the balanced valences, and u."""
    constants = np.array([_constants(symbol) for _, symbol in compositions.columns]).reshape(-1, 2)
    a, b = (compositions.shares * compositions.on(site) @ constants for site in SITES)
    ions = balance(compositions)
    return np.column_stack([a[:, 0], b[:, 0], ions.radius_a, ions.radius_b, a[:, 1], b[:, 1]])


def _features(rows: Dataset) -> Floats:
    if rows.perovskites is None or rows.features:
        raise InputError("The vacancy paper's network takes formulas, and no other features.")
    return site_averages(Compositions.of(rows.perovskites))


def _forward(layers: Sequence[Tensor], x: Tensor) -> Tensor:
    """From (feature, row) to (network, row). `layers` has weights and biases in turn."""
    x = layers[0] @ x + layers[1]
    for weights, biases in zip(layers[2::2], layers[3::2], strict=True):
        x = torch.baddbmm(biases, weights, x.tanh())
    return x[:, 0]


def _blank(tried: Sequence[Topology], random: torch.Generator) -> tuple[list[Tensor], list[Tensor]]:
    """Glorot's weights and zero biases, and which of them exist. All are of one depth."""
    inputs = torch.tensor([[name in t.used for name in FEATURES] for t in tried])
    hidden = torch.arange(WIDEST) < torch.tensor([t.width for t in tried])[:, None]
    bias = torch.tensor([t.bias for t in tried])[:, None, None]
    layers, masks = [], []
    for before, after in pairwise([inputs, *[hidden] * tried[0].depth, hidden[:, :1]]):
        mask = after[:, :, None] & before[:, None]
        reach = (6 / (before.sum(1) + after.sum(1))).sqrt()[:, None, None]
        weights = (2 * torch.rand(mask.shape, generator=random) - 1) * reach * mask
        layers += [weights, torch.zeros(*after.shape, 1)]
        masks += [mask.float(), (after[:, :, None] & bias).float()]
    return layers, masks


def _trained(
    tried: Sequence[Topology], x: Tensor, y: Tensor, seen: Tensor, seed: int
) -> list[Tensor]:
    """A network for each topology, fitted to the rows that its line of `seen` marks."""
    random = torch.Generator().manual_seed(seed)
    layers, masks = _blank(tried, random)
    optimiser = torch.optim.Adam(
        [w.requires_grad_() for w in layers], RATE, weight_decay=DECAY / len(y), fused=True
    )
    steps = STEPS * min(4, -(-len(y) // BATCH))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for _ in range(steps):
        rows = torch.randint(len(y), (BATCH,), generator=random) if len(y) > BATCH else slice(None)
        found = _forward(layers, x[:, rows])
        optimiser.zero_grad()
        found.backward((found.detach() - y[rows]) * seen[:, rows] * (2 / found.shape[1]))
        for w, mask in zip(layers, masks, strict=True):
            w.grad *= mask  # type: ignore[operator]
        optimiser.step()
        schedule.step()
    return [w.detach() for w in layers]


@dataclass(frozen=True)
class Scaling:
    """Of the features and the target, to zero mean and unit variance."""

    centres: Floats
    scales: Floats
    offset: float
    unit: float

    @classmethod
    def of(cls, features: Floats, target: Floats) -> "Scaling":
        spreads = features.std(axis=0)
        scales = np.where(spreads > 1e-9, spreads, np.inf)  # a constant has taught it nothing
        return cls(features.mean(axis=0), scales, float(target.mean()), float(target.std()) or 1)

    def inputs(self, features: Floats) -> Tensor:
        return torch.tensor((features - self.centres) / self.scales).float().T.contiguous()

    def target(self, values: Floats) -> Tensor:
        return torch.tensor((values - self.offset) / self.unit).float()

    def values(self, outputs: Tensor) -> Floats:
        return self.offset + self.unit * outputs.double().numpy()


def _left_out(
    tried: Sequence[Topology], x: Tensor, y: Tensor, groups: Sequence[Indices], seed: int
) -> list[Tensor]:
    """For each group, (topology, row): what networks fitted to the other rows predict."""
    seen, count = torch.ones(len(groups), len(y), dtype=torch.bool), len(tried)
    for marks, group in zip(seen, groups, strict=True):
        marks[group] = False
    layers = _trained([*tried] * len(groups), x, y, seen.repeat_interleave(count, 0), seed)
    return [
        _forward([w[k * count : (k + 1) * count] for w in layers], x[:, group])
        for k, group in enumerate(groups)
    ]


@dataclass(frozen=True)
class VacancyNetwork:
    topology: Topology
    scaling: Scaling
    layers: list[Tensor]
    lowest: Floats  # of each of FEATURES among its rows
    highest: Floats
    mse: float  # over the search's folds; the least of many, so a little flattering

    @classmethod
    def searched(
        cls, rows: Dataset, sets: Sequence[Sequence[str]] = (FEATURES,), seed: int = 0
    ) -> list["VacancyNetwork"]:
        """For each set of features, the topology of least mean squared error over ten folds."""
        features, folds = _features(rows), random_folds(rows, FOLDS, seed)
        scaling = Scaling.of(features, rows.target)
        x, y = scaling.inputs(features), scaling.target(rows.target)
        ranges, found = (features.min(axis=0), features.max(axis=0)), []
        for depth in (1, 2):
            tried = [t for used in sets for t in topologies(used) if t.depth == depth]
            layers = _trained(tried, x, y, torch.ones(len(tried), len(y), dtype=torch.bool), seed)
            misses = torch.hstack(_left_out(tried, x, y, folds, seed)) - y[np.concatenate(folds)]
            for k, score in enumerate(misses.square().mean(1).tolist()):
                own = [w[k : k + 1] for w in layers]
                found.append(cls(tried[k], scaling, own, *ranges, score * scaling.unit**2))
        return [
            min((n for n in found if n.topology.used == list(used)), key=lambda n: n.mse)
            for used in sets
        ]

    def left_out(
        self, rows: Dataset, groups: Sequence[Indices], seed: int
    ) -> Iterator[tuple[Floats, Floats]]:
        """Each group, as this topology predicts it from the other rows."""
        x, y = self.scaling.inputs(_features(rows)), self.scaling.target(rows.target)
        for found in _left_out([self.topology], x, y, groups, seed) if groups else ():
            yield self.scaling.values(found[0]), np.full(found.shape[1], self.mse**0.5)

    def mean(self, features: Floats) -> Floats:
        """`features` has a column for each of FEATURES, used or not."""
        layers = [layer.cpu() for layer in self.layers]
        return self.scaling.values(_forward(layers, self.scaling.inputs(features))[0])

    def predict(self, rows: Dataset, many: int = 0) -> tuple[Floats, Floats]:
        """It has no intervals of its own: `std` is its error in the search."""
        return self.mean(_features(rows)), np.full(len(rows), self.mse**0.5)
