"""A Gaussian process: exact up to a few thousand rows, and sparse beyond."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.linalg import cholesky, solve_triangular

from perovflow.devices import torch_device
from perovflow.learning.features import Floats
from perovflow.learning.kernel import Embedded, Inputs, Kernel
from perovflow.learning.observations import SUSPECT, Observations, inverse_of
from perovflow.learning.tuning import STEPS, tuned

EXACT_UP_TO = 3000  # rows
ANCHORS = 2000  # the rows that carry the rest, of more than that
REVISIONS = 5
BLOCK = 250_000  # entries of the kernel at a time, so that they stay in cache
SINGLE_FROM = 40_000_000  # entries; single precision is then good to 0.1% of the target's spread
PRIOR_ROWS = 12  # the weight of the process's own intervals against the calibration
# A left-out row has still helped to set the hyperparameters and the doubts of its neighbours.
# That flatters it by the first of these, and by the second over the root of the count of rows.
OPTIMISM = (0.17, 2.2)
Z_90 = 1.6449


@cache
def device() -> torch.device:
    """One for the life of the process, since fitted models outlast a campaign and its setting."""
    return torch.device(torch_device())


def tensor(values: object) -> Tensor:
    return torch.as_tensor(np.ascontiguousarray(values, dtype=float), device=device())


def _identity(like: Tensor) -> Tensor:
    return torch.eye(len(like), dtype=like.dtype, device=like.device)


def _stretch(scores: Tensor) -> float:
    """The factor on the intervals that makes them hold 90% of the left-out rows."""
    count = len(scores)
    if count < 3:
        return 1.0
    reach = float(scores.abs().quantile(min(1.0, 0.9 * (count + 1) / count))) / Z_90
    shrunk = np.sqrt((count * reach**2 + PRIOR_ROWS) / (count + PRIOR_ROWS))
    return float(shrunk * (1 + OPTIMISM[0] + OPTIMISM[1] / np.sqrt(count + 5)))


@dataclass(frozen=True)
class GaussianProcess:
    """For a target of about unit variance. With k the kernel to the anchors, the mean is
    k·weights, and the data explain |whitener k|² of the variance."""

    deviations: Tensor
    elements: Tensor
    anchors: Inputs
    weights: Tensor
    whitener: Tensor  # lower triangular
    stretch: float
    # Each row's target less what the others predict. A sparse fit has it for a sample, else NaN.
    misses: Tensor | None = None

    @classmethod
    def fit(
        cls,
        inputs: Inputs,
        target: Tensor,
        elements: Tensor,
        floor: Tensor,
        deviations: Tensor | None,
        tune: bool,
    ) -> "GaussianProcess":
        """Values at `floor` stand for that or less. Untuned, it takes `deviations` if given."""
        if len(target) > EXACT_UP_TO:
            order = torch.as_tensor(np.random.default_rng(0).permutation(len(target)))
            some = order[:ANCHORS]
            exact = cls.fit(inputs[some], target[some], elements, floor[some], deviations, tune)
            return exact._widened(inputs, target, order)
        if tune or deviations is None:
            deviations = tuned(inputs, target, floor, elements, STEPS * tune)
        kernel = Kernel(deviations, elements, inputs.descriptors.shape[1])
        rows, seen = kernel.embed(inputs), Observations.of(target, floor)
        matrix = kernel.between(rows, rows) + torch.diag(rows.noise)
        for _ in range(REVISIONS):
            seen = seen.revised(inverse_of(matrix + torch.diag(seen.doubt)))
        factor = cholesky(matrix + torch.diag(seen.doubt))
        whitener = solve_triangular(factor, _identity(target), upper=False)
        weights = whitener.T @ (whitener @ seen.values)
        scores = seen.scores(weights, precision := whitener.square().sum(0))
        misses = target - (seen.values - weights / precision).clamp(min=floor)
        return cls(deviations, elements, inputs, weights, whitener, _stretch(scores), misses)

    def _widened(self, inputs: Inputs, target: Tensor, order: Tensor) -> "GaussianProcess":
        """Takes in all rows through the anchors (FITC; Snelson and Ghahramani 2006)."""
        kernel, anchors, identity = self.kernel, self._anchors, _identity(self.weights)
        factor = cholesky(kernel.between(anchors, anchors) + 1e-7 * identity)
        precision, pull = identity.clone(), torch.zeros_like(self.weights)
        for first in range(0, len(target), len(identity)):
            rows, y = inputs[part := order[first : first + len(identity)]], target[part]
            embedded = kernel.embed(rows)
            across = kernel.between(anchors, embedded)
            seen = solve_triangular(factor, across, upper=False)
            noise = (kernel.variance(embedded) - seen.square().sum(0)).clamp(min=0) + embedded.noise
            expected = self._unexplained(embedded, across) + embedded.noise
            doubt = ((y - self.weights @ across) ** 2 - SUSPECT**2 * expected).clamp(min=0)
            precision.addmm_(seen / (noise + doubt), seen.T)
            pull += seen @ (y / (noise + doubt))
            if first <= len(identity):  # the last of these holds rows that are not anchors
                sample = part, seen, y, noise, doubt
        covariance, (part, seen, y, noise, doubt) = inverse_of(precision), sample
        leverage = (seen * (covariance @ seen)).sum(0) / (noise + doubt)
        residual = (y - (covariance @ pull) @ seen) / (1 - leverage)
        scores = residual / ((noise + doubt) / (1 - leverage) - doubt).sqrt()
        root = cholesky((1 + 1e-10) * identity - covariance.flip(0, 1)).flip(0, 1).T
        whitener = solve_triangular(factor, root, upper=False, left=False)
        weights = solve_triangular(factor.T, (covariance @ pull)[:, None], upper=True)[:, 0]
        misses = torch.full_like(target, torch.nan)
        misses[part] = residual
        return GaussianProcess(
            self.deviations,
            self.elements,
            self.anchors,
            weights,
            whitener,
            _stretch(scores),
            misses,
        )

    @cached_property
    def kernel(self) -> Kernel:
        return Kernel(self.deviations, self.elements, self.anchors.descriptors.shape[1])

    @cached_property
    def _anchors(self) -> Embedded:
        return self.kernel.embed(self.anchors)

    @cached_property
    def _single(self) -> Tensor:
        return self.whitener.float()

    def _unexplained(self, rows: Embedded, across: Tensor) -> Tensor:
        whitener = self.whitener if across.dtype == torch.float64 else self._single
        seen, step = across.new_zeros(across.shape[::-1]), max(len(whitener) // 16 + 1, 64)
        for k in range(0, len(whitener), step):  # skips the zero half
            seen[:, k:].addmm_(across[k : k + step].T, whitener[k:, k : k + step].T)
        return (self.kernel.variance(rows) - torch.linalg.vector_norm(seen, dim=1) ** 2).clamp(
            min=0
        )

    def predict(self, inputs: Inputs, spread: bool = True, many: int = 0) -> tuple[Floats, Floats]:
        """Means, and standard deviations of a result. `many` is the size of the whole job."""
        size = len(self.weights)
        single = size * max(many, len(inputs)) >= SINGLE_FROM
        bases = self.kernel.span(inputs) if single else None
        anchors = self._anchors.along(*bases).to(torch.float32) if bases else self._anchors
        weights = self.weights.to(anchors.scale.dtype)
        means, stds = np.zeros(len(inputs)), np.zeros(len(inputs))
        step = BLOCK // max(size, 50) * (1 if device().type == "cpu" else 100)
        for first in range(0, len(inputs), 8 * step):
            rows = self.kernel.embed(inputs[part := slice(first, first + 8 * step)])
            rows = rows.along(*bases).to(torch.float32) if bases else rows
            if not spread:
                means[part] = self.kernel.weighed(rows, anchors, weights, step).cpu().numpy()
                continue
            across = torch.cat([self.kernel.between(piece, anchors) for piece in rows.split(step)])
            variance = self._unexplained(rows, across.T) + rows.noise
            means[part] = (across @ weights).cpu().numpy()
            stds[part] = self.stretch * variance.sqrt().cpu().numpy()
        return means, stds

    def covariance(self, inputs: Inputs) -> tuple[Floats, Floats]:
        """Among these rows: of the underlying function, and the noise of each result."""
        rows = self.kernel.embed(inputs)
        explained = self.whitener @ self.kernel.between(self._anchors, rows)
        matrix = self.kernel.between(rows, rows) - explained.T @ explained
        return (self.stretch**2 * matrix).cpu().numpy(), (
            self.stretch**2 * rows.noise
        ).cpu().numpy()

    def left_out(self, groups: Sequence[NDArray[np.intp]]) -> Iterator[tuple[Floats, Floats]]:
        """Each group of rows of an exact fit, as predicted from all the others."""
        rows, precision = self._anchors, self.whitener.T @ self.whitener
        matrix, prior = self.kernel.between(rows, rows), self.kernel.variance(rows) + rows.noise
        carried = matrix @ precision
        unexplained = prior - (carried * matrix).sum(1)
        for group in map(torch.as_tensor, groups):
            factor, share = cholesky(precision[group][:, group]), carried[group][:, group]
            lost = solve_triangular(factor, share.T, upper=False)
            pull = solve_triangular(factor, self.weights[group, None], upper=False)[:, 0]
            variance = (unexplained[group] + lost.square().sum(0)).clamp(min=0)
            mean = matrix[group] @ self.weights - pull @ lost
            yield mean.cpu().numpy(), self.stretch * variance.sqrt().cpu().numpy()
