"""The network of Formation Energy Prediction of Doped Perovskite Structures Based on Transfer
Learning with Small Datasets: pre-trained on ABO3, then fine-tuned whole."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import l1_loss, linear, mse_loss

from perovflow.chemistry.composition import Compositions, Occupancy, Perovskite
from perovflow.chemistry.elements import LOWEST_VALENCE, SITES, Site, radius
from perovflow.chemistry.screening import balance
from perovflow.errors import InputError
from perovflow.learning.dataset import Dataset
from perovflow.learning.features import Floats
from perovflow.learning.gp import device, tensor

WIDTHS = (34, 512, 256, 128, 64, 32, 1)
DROPOUT, EPOCHS, BATCH, RATE, FOLDS = 0.15, 100, 32, 5e-4, 10


@cache
def _element(site: Site, symbol: str) -> list[float]:
    from pymatgen.core import Element

    element = Element(symbol)
    with warnings.catch_warnings(action="ignore"):  # a few elements have none
        heats = [float(element.melting_point or 0), float(element.boiling_point or 0)]
    size = radius(symbol, LOWEST_VALENCE[symbol], site)
    first = element.ionization_energies[0]
    return [element.Z, float(element.atomic_mass), element.X, first, size, element.group, *heats]


def _mirrored(site: Site, occupancy: Occupancy) -> list[float]:
    """The two main elements; the same one twice on an undoped site."""
    main = sorted(occupancy.floats, key=lambda symbol: -occupancy.floats[symbol])[:2]
    return _element(site, main[0]) + _element(site, main[-1])


def paper_features(perovskites: Sequence[Perovskite]) -> Floats:
    """Eight properties of each of A, A′, B and B′, then t and μ."""
    ions = balance(Compositions.of(perovskites))
    rows = [_mirrored(SITES[0], p.a) + _mirrored(SITES[1], p.b) for p in perovskites]
    return np.column_stack([np.array(rows), ions.t, ions.mu])


def _inputs(rows: Dataset) -> Floats:
    if rows.perovskites is None or rows.features:
        raise InputError("The paper's network takes formulas, and no other features.")
    return paper_features(rows.perovskites)


@dataclass(frozen=True)
class PaperNetwork:
    layers: list[Tensor]  # weights and biases in turn
    centres: Floats
    scales: Floats
    offset: float
    unit: float
    std: float = math.nan  # it has no intervals of its own: this is its validation error

    @classmethod
    def blank(cls, features: Floats, target: Floats, seed: int) -> "PaperNetwork":
        random, layers = torch.Generator().manual_seed(seed), []
        for before, after in pairwise(WIDTHS):
            for shape in ((after, before), (after,)):
                layers.append(
                    ((2 * torch.rand(shape, generator=random) - 1) / before**0.5).to(device())
                )
        spreads = features.std(axis=0)
        scales = np.where(spreads > 1e-9, spreads, 1)
        return cls(
            layers, features.mean(axis=0), scales, float(target.mean()), float(target.std()) or 1
        )

    def _scaled(self, features: Floats) -> Tensor:
        return tensor((features - self.centres) / self.scales).float()

    def _forward(self, x: Tensor, kept: Tensor | float = 1.0) -> Tensor:
        for k in range(0, len(self.layers) - 2, 2):
            x = linear(x, *self.layers[k : k + 2]).relu() * (1.0 if k else kept)
        return linear(x, *self.layers[-2:])[:, 0]

    def trained(
        self, features: Floats, target: Floats, seed: int, loss: Callable[..., Tensor] = l1_loss
    ) -> "PaperNetwork":
        """A copy, with no layer frozen."""
        network = replace(self, layers=[layer.clone().requires_grad_() for layer in self.layers])
        optimiser = torch.optim.Adam(network.layers, RATE, fused=True)
        random = torch.Generator().manual_seed(seed)
        x, y = self._scaled(features), tensor((target - self.offset) / self.unit).float()
        for _ in range(EPOCHS):
            for batch in torch.randperm(len(y), generator=random).split(BATCH):
                kept = (torch.rand(len(batch), WIDTHS[1], generator=random) > DROPOUT) / (
                    1 - DROPOUT
                )
                optimiser.zero_grad()
                loss(network._forward(x[batch], kept.to(device())), y[batch]).backward()
                optimiser.step()
        return replace(self, layers=[layer.detach() for layer in network.layers])

    def mean(self, features: Floats) -> Floats:
        return (
            self.offset + self.unit * self._forward(self._scaled(features)).double().cpu().numpy()
        )

    @classmethod
    def pretrained(cls, source: Dataset, seed: int = 0) -> "PaperNetwork":
        """Of ten networks, each without a tenth of the rows, the best on its tenth by R²."""
        x, y = _inputs(source), source.target
        if len(y) < 2 * FOLDS:
            raise InputError(
                f"The paper's network needs a source of at least {2 * FOLDS} compounds."
            )
        folds, scored = np.random.default_rng(seed).permutation(len(y)) % FOLDS, []
        for fold in range(FOLDS):
            used, left = folds != fold, folds == fold
            network = cls.blank(x[used], y[used], seed + fold).trained(
                x[used], y[used], seed, mse_loss
            )
            scored.append(
                (np.mean((network.mean(x[left]) - y[left]) ** 2) / (y[left].var() or 1), network)
            )
        return min(scored, key=lambda pair: pair[0])[1]

    @classmethod
    def fit(cls, rows: Dataset, start: "PaperNetwork | None", seed: int = 0) -> "PaperNetwork":
        x = _inputs(rows)
        return (start or cls.blank(x, rows.target, seed)).trained(x, rows.target, seed)

    def predict(self, rows: Dataset, many: int = 0) -> tuple[Floats, Floats]:
        return self.mean(_inputs(rows)), np.full(len(rows), self.std)
