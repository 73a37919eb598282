"""A Gaussian process for a property of mixed-site compounds.

An energy is first of all linear in the site fractions, so the kernel is linear in those and in
the descriptors, plus a Matérn kernel for what remains. Rows from another scheme are another
task: they share all that, and have linear and smooth deviations of their own.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from torch import Tensor

Floats = NDArray[np.float64]

# Log-normal priors (median, spread of the logarithm), for a target of unit variance.
PRIORS = {
    "shares": (0.7, 1.0),
    "slopes": (0.3, 1.0),
    "smooth": (0.3, 1.0),
    "noise": (0.03, 1.0),
    "task_shares": (0.15, 1.2),
    "task_smooth": (0.1, 1.0),
    "lengths": (4.0, 0.8),
}
MIN_NOISE = 1e-3
TUNING_ROWS = 200
BLOCK = 250  # candidates at a time, so that their kernel stays in cache


@contextmanager
def one_thread() -> Iterator[None]:
    """While workers fill the cores, torch's threads would only wait for each other."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@dataclass(frozen=True)
class Inputs:
    shares: Tensor
    descriptors: Tensor
    tasks: Tensor  # 0 is the task to predict

    @classmethod
    def of(cls, shares: Floats, descriptors: Floats, tasks: NDArray[np.int64]) -> "Inputs":
        return cls(*map(torch.from_numpy, (shares, descriptors, tasks)))

    def __getitem__(self, rows: slice | Tensor) -> "Inputs":
        return Inputs(self.shares[rows], self.descriptors[rows], self.tasks[rows])

    def __len__(self) -> int:
        return len(self.tasks)


class GaussianProcess:
    """Fitted when made. The first rows set its hyperparameters, so put the most relevant first."""

    def __init__(self, inputs: Inputs, target: Floats) -> None:
        self.inputs = inputs
        tasks = inputs.tasks.numpy()
        means = {task: float(target[tasks == task].mean()) for task in np.unique(tasks)}
        self.offset = next(iter(means.values()), 0.0)
        centred = target - np.array([means[task] for task in tasks])
        self.unit = float(centred.std()) if np.abs(centred).max(initial=0) > 1e-12 else 1.0
        self.centre = inputs.descriptors.sum(dim=0) / max(len(inputs), 1)
        sizes = [
            inputs.descriptors.shape[1] if name in ("slopes", "lengths") else 1 for name in PRIORS
        ]
        self.sizes, self.deviations = sizes, torch.zeros(sum(sizes), dtype=torch.float64)
        y = torch.from_numpy(centred / self.unit)
        if len(y) > 2:
            self._tune(inputs[:TUNING_ROWS], y[:TUNING_ROWS])
        self.factor = torch.linalg.cholesky(self._observed(inputs))
        self.weights = torch.linalg.solve_triangular(self.factor, y[:, None], upper=False)

    def _parameters(self) -> dict[str, Tensor]:
        parts = self.deviations.split(self.sizes)
        return {
            name: median * torch.exp(spread * z)
            for (name, (median, spread)), z in zip(PRIORS.items(), parts, strict=True)
        }

    @property
    def noise(self) -> Tensor:
        return self._parameters()["noise"] ** 2 + MIN_NOISE**2

    def kernel(self, a: Inputs, b: Inputs) -> Tensor:
        p = self._parameters()
        first, second = a.descriptors - self.centre, b.descriptors - self.centre
        linear = a.shares @ b.shares.T
        u, v = first / p["lengths"], second / p["lengths"]
        squared = (u * u).sum(1)[:, None] + (v * v).sum(1) - 2 * u @ v.T
        r = (5 * squared.clamp(min=1e-24)).sqrt()
        matern = (1 + r + r * r / 3) * torch.exp(-r)
        shared = (
            1
            + p["shares"] ** 2 * linear
            + (first * p["slopes"] ** 2) @ second.T
            + p["smooth"] ** 2 * matern
        )
        if not (a.tasks.any() and b.tasks.any()):
            return shared
        same = (a.tasks[:, None] == b.tasks) & (b.tasks > 0)
        return shared + same * (1 + p["task_shares"] ** 2 * linear + p["task_smooth"] ** 2 * matern)

    def _observed(self, inputs: Inputs) -> Tensor:
        return self.kernel(inputs, inputs) + self.noise * torch.eye(len(inputs))

    def _tune(self, inputs: Inputs, y: Tensor) -> None:
        """The most probable hyperparameters, given the data and the priors."""

        def loss(deviations: Floats) -> tuple[float, Floats]:
            self.deviations = torch.tensor(deviations, requires_grad=True)
            factor = torch.linalg.cholesky(self._observed(inputs))
            white = torch.linalg.solve_triangular(factor, y[:, None], upper=False)
            value = (
                white.square().sum() + self.deviations.square().sum()
            ) / 2 + factor.diagonal().log().sum()
            return value.item(), torch.autograd.grad(value, self.deviations)[0].numpy()

        start = np.zeros(sum(self.sizes))
        options = {"maxiter": 40, "ftol": 1e-4}
        best = minimize(
            loss, start, jac=True, method="L-BFGS-B", bounds=[(-4, 4)] * len(start), options=options
        )
        self.deviations = torch.from_numpy(best.x)

    def prior_variance(self, inputs: Inputs) -> Tensor:
        p = self._parameters()
        slopes = ((inputs.descriptors - self.centre) * p["slopes"]).square().sum(1)
        return 1 + p["shares"] ** 2 * inputs.shares.square().sum(1) + slopes + p["smooth"] ** 2


class Posterior:
    """The process over fixed candidates, in the target's units."""

    def __init__(self, process: GaussianProcess, candidates: Inputs) -> None:
        self.process, self.candidates = process, candidates
        blocks = [
            torch.linalg.solve_triangular(
                process.factor,
                process.kernel(process.inputs, candidates[k : k + BLOCK]),
                upper=False,
            )
            for k in range(0, len(candidates), BLOCK)
        ]
        self.explained = [torch.cat(blocks, dim=1)]
        self.mean: Floats = (
            process.offset + process.unit * (process.weights.T @ self.explained[0])[0].numpy()
        )
        self._variance = process.prior_variance(candidates) - self.explained[0].square().sum(0)

    @property
    def std(self) -> Floats:
        return self.process.unit * (self._variance.clamp(min=0) + self.process.noise).sqrt().numpy()

    def assume(self, row: int) -> None:
        """Narrows the intervals as this candidate's result will, whatever that turns out to be."""
        covariance = self.process.kernel(self.candidates[row : row + 1], self.candidates)[0]
        covariance -= sum(part[:, row] @ part for part in self.explained)
        update = covariance / (covariance[row].clamp(min=0) + self.process.noise).sqrt()
        self._variance = self._variance - update**2
        self.explained.append(update[None])
