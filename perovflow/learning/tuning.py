"""Sets the kernel's hyperparameters."""

from typing import Any

import torch
from torch import Tensor
from torch.optim.rprop import rprop  # its class would import the compiler, which takes a second

from perovflow.learning.kernel import Inputs, Kernel, sizes
from perovflow.learning.observations import Observations, inverse_of

STEPS = 30
STRIDES: dict[str, Any] = {
    "etaminus": 0.6,
    "etaplus": 1.2,
    "step_size_min": 0,
    "step_size_max": 0.6,
}
BLOCK_ROWS = 1200
MOST_ENTRIES = 2_200_000  # of the blocks' kernels together
ROUNDING = 3e-4  # covers the errors of single precision


def _blocks(inputs: Inputs, rows: Tensor) -> list[Tensor]:
    """Halves the rows along their widest direction, so that neighbours stay together."""
    if len(rows) <= BLOCK_ROWS:
        return [rows]
    points = torch.cat([inputs.shares[rows].flatten(1) * 4, inputs.descriptors[rows]], 1)
    points = points - points.mean(0)
    widest = torch.linalg.eigh(points.T @ points)[1][:, -1]
    halves = rows[(points @ widest).argsort(stable=True)].chunk(2)
    return [block for half in halves for block in _blocks(inputs, half)]


def tuned(
    inputs: Inputs, target: Tensor, floor: Tensor, elements: Tensor, steps: int = STEPS
) -> Tensor:
    """The most probable deviations, by resilient propagation, which needs no step size."""
    width = inputs.descriptors.shape[1]
    deviations = target.new_zeros(sum(sizes(width, elements.shape[2]).values()))
    if len(target) < 3 or not steps:
        return deviations
    used = inputs.shares.any(0).any(0)
    inputs, elements = Inputs(inputs.shares[:, :, used], inputs.descriptors), elements[:, used]
    blocks = _blocks(inputs, torch.arange(len(target), device=target.device))
    blocks = blocks[:: -(-len(blocks) // max(1, MOST_ENTRIES // len(blocks[0]) ** 2))]
    seen = [Observations.of(target[rows], floor[rows]) for rows in blocks]
    state = [torch.zeros_like(deviations)], [torch.full_like(deviations, 0.36)], [torch.zeros(())]
    for step in range(steps):
        deviations.requires_grad_()
        kernel, loss = Kernel(deviations, elements, width), deviations.square().sum() / 2
        for k, rows in enumerate(blocks):
            embedded = kernel.embed(inputs[rows])
            rough = embedded.to(torch.float32)
            rest = kernel.beyond_linear(rough, rough)
            with torch.no_grad():
                scale, linear = embedded.scale, embedded.linear
                matrix = rest.double().mul_(scale).mul_(scale[:, None])
                matrix.diagonal().mul_(1 + ROUNDING).add_(embedded.noise + seen[k].doubt)
                inverse = inverse_of(matrix.addmm_(linear, linear.T))
                weights = inverse @ seen[k].values
                seen[k] = seen[k].revised(inverse) if step > 3 else seen[k]
                slope = inverse.addr_(weights, weights, alpha=-1)  # twice the loss's, by the matrix
                by_linear = slope @ linear
            loss = (
                loss + (by_linear * embedded.linear).sum() + slope.diagonal() @ embedded.noise / 2
            )
            loss = loss + rough.scale @ (slope.float() * rest) @ rough.scale / 2
        gradients, deviations = [torch.autograd.grad(loss, deviations)[0]], deviations.detach()
        rprop([deviations], gradients, *state, **STRIDES)
        deviations.clamp_(-6, 6)
    return deviations
