"""SevenNet's bundled models as an ASE calculator: the same weights, a cheaper call.

The architecture is NequIP's (Batzner et al. 2022), as trained by Park et al. 2024. The stock
code builds a message per edge and scatters it. Here every atom's neighbours are padded to one
length and the Clebsch-Gordan coefficients are folded into the spherical harmonics, so each path
of the tensor product is one batched matrix product. The checkpoint is read directly, which also
spares the import of sevenn and e3nn. Its layout is private: sevenn is pinned, and a test compares
this calculator with the stock one.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution
from itertools import pairwise
from pickle import UnpicklingError
from typing import Any

import numpy as np
import torch
from ase import Atoms
from ase.calculators.calculator import Calculator, all_changes
from ase.data import chemical_symbols
from ase.stress import full_3x3_to_voigt_6_stress
from torch import Tensor
from torch.nn.functional import silu
from torch.utils.checkpoint import checkpoint

from perovflow.devices import torch_device
from perovflow.errors import InputError, PerovflowError
from perovflow.structures.neighbours import pairs_within

CHECKPOINTS = {
    "sevennet-0": "SevenNet_0__11Jul2024/checkpoint_sevennet_0.pth",
    "sevennet-l3i5": "SevenNet_l3i5/checkpoint_l3i5.pth",
}
# e3nn scales SiLU to a unit second moment, with this sampled value.
SILU_GAIN = 1.679176792398942
# Atoms per convolution block, so that a block's messages stay in cache.
BLOCK = 40
# Above this many atoms, messages are recomputed for the forces rather than kept in memory.
KEEP_MESSAGES_UP_TO = 320

Path = tuple[int, int, int]  # degrees of the neighbour's feature, the harmonic and the output


@dataclass(frozen=True)
class Layer:
    """One interaction. Lists run over the degree l; features are (atom, m, channel)."""

    skip: list[Tensor]
    before: list[Tensor]
    after: list[Tensor]
    radial: list[Tensor]
    paths: dict[Path, Tensor]  # the radial network's last layer, cut by path
    scalars: int


class Network:
    """Atomic energies as a function of padded neighbour vectors."""

    def __init__(self, model: str, device: str = "cpu") -> None:
        file = distribution("sevenn").locate_file(
            f"sevenn/pretrained_potentials/{CHECKPOINTS[model]}"
        )
        try:
            # Part of an installed package, so as trusted as its code; never a user's file.
            saved = torch.load(str(file), map_location=device, weights_only=False)
        except (OSError, RuntimeError, EOFError, UnpicklingError) as error:
            raise PerovflowError(f"{file} cannot be loaded; reinstall sevenn. {error}") from None
        self.device, self.on_cpu = device, device == "cpu"
        config, self.state = saved["config"], saved["model_state_dict"]
        self.cutoff: float = config["cutoff"]
        self.envelope = config["cutoff_function"]
        self.species: dict[int, int] = config["_type_map"]
        self.lmax: int = config["lmax"]
        widths = [[int(t.split("x")[0]) for t in ir.split("+")] for ir in config["irreps_manual"]]
        self.layers = [self._layer(i, widths[i], widths[i + 1]) for i in range(len(widths) - 1)]
        self.coupling = {p: self._coupling(p) for layer in self.layers for p in layer.paths}
        (self.embedding,) = self._linear("onehot_to_feature_x", [len(self.species)], widths[0])
        (hidden,) = self._linear("reduce_input_to_hidden", widths[-1], [widths[-1][0] // 2])
        self.readout = hidden @ self._linear("reduce_hidden_to_energy", [hidden.shape[1]], [1])[0]

    def _linear(self, name: str, inputs: list[int], outputs: list[int]) -> list[Tensor]:
        shapes = list(zip(inputs, outputs, strict=False))
        blocks = self.state[f"{name}.linear.weight"].split([a * b for a, b in shapes])
        return [w.view(a, b) / math.sqrt(a) for w, (a, b) in zip(blocks, shapes, strict=True)]

    def _layer(self, index: int, inputs: list[int], outputs: list[int]) -> Layer:
        paths = [
            (l1, l2, l3)
            for l1 in range(len(inputs))
            for l2 in range(self.lmax + 1)
            for l3 in range(abs(l1 - l2), min(l1 + l2 + 1, len(outputs)))
        ]
        name = f"{index}_convolution"
        radial = [self.state[f"{name}.weight_nn.layer{k}.weight"] for k in range(3)]
        radial = [w / math.sqrt(len(w)) * (SILU_GAIN if k else 1) for k, w in enumerate(radial)]
        last = (radial.pop() / self.state[f"{name}.denominator"]).split(
            [inputs[l1] for l1, _, _ in paths], dim=1
        )
        summed = [sum(inputs[p[0]] for p in paths if p[2] == l3) for l3 in range(len(outputs))]
        gated = [sum(outputs), *outputs[1:]]  # the scalars also carry one gate per channel
        return Layer(
            skip=self._linear(f"{index}_self_connection_intro", inputs, gated),
            before=self._linear(f"{index}_self_interaction_1", inputs, inputs),
            after=self._linear(f"{index}_self_interaction_2", summed, gated),
            radial=radial,
            paths={path: w.contiguous() for path, w in zip(paths, last, strict=True)},
            scalars=outputs[0],
        )

    def _coupling(self, path: Path) -> Tensor:
        """Clebsch-Gordan coefficients (m2, m1, m3), with the signs the model was trained on."""
        if 0 in path:
            size = 2 * max(path) + 1
            w3j = torch.eye(size, device=self.device).unsqueeze(path.index(0)) / math.sqrt(size)
        else:
            key = "1_convolution.convolution._compiled_main_left_right._w3j_{}_{}_{}"
            w3j = self.state[key.format(*path)]
        return w3j.transpose(0, 1).contiguous() * math.sqrt(2 * path[2] + 1)

    def _harmonics(self, unit: Tensor) -> list[Tensor]:
        """Real spherical harmonics, each from the one before, positive along e3nn's y axis."""
        harmonics = [torch.ones_like(unit[..., :1]), math.sqrt(3) * unit]
        for degree in range(2, self.lmax + 1):
            coupling = self.coupling[1, degree - 1, degree]
            scale = math.sqrt((2 * degree + 1) / (2 * degree - 1)) / coupling[degree - 1, 1, degree]
            products = (harmonics[-1].unsqueeze(-1) * unit.unsqueeze(-2)).flatten(-2)
            harmonics.append(products @ (coupling.flatten(0, 1) * scale))
        return harmonics

    def _basis(self, r: Tensor) -> Tensor:
        """Bessel functions times an envelope that is zero from the cutoff on."""
        cut = self.cutoff
        if self.envelope["cutoff_function_name"] == "XPLOR":
            on = self.envelope["cutoff_on"]
            r2 = r.clamp(on, cut) ** 2
            envelope = (cut**2 - r2) ** 2 * (cut**2 + 2 * r2 - 3 * on**2) / (cut**2 - on**2) ** 3
        else:
            p, s = self.envelope["poly_cut_p_value"], (r / cut).clamp(max=1)
            tail = (p + 1) * (p + 2) / 2 - p * (p + 2) * s + p * (p + 1) / 2 * s**2
            envelope = 1 - s**p * tail
        frequencies = self.state["edge_embedding.basis_function.coeffs"]
        return torch.sin(frequencies * r) * (2 / cut * envelope / r)

    @staticmethod
    def _convolve(
        layer: Layer,
        x: list[Tensor],
        neighbours: Tensor,
        hidden: Tensor,
        angular: dict[Path, Tensor],
    ) -> list[Tensor]:
        atoms, width = neighbours.shape
        gathered = [part.index_select(0, neighbours.flatten()) for part in x]
        sums: list[list[Tensor]] = [[] for _ in layer.after]
        for path, last in layer.paths.items():
            messages = gathered[path[0]] * (hidden @ last).view(atoms * width, 1, -1)
            sums[path[2]].append(angular[path].bmm(messages.view(atoms, -1, last.shape[1])))
        return [torch.cat(parts, dim=-1) for parts in sums]

    def energies(self, kinds: Tensor, neighbours: Tensor, vectors: Tensor) -> Tensor:
        """eV per atom, from (atom, slot) neighbour indices and (atom, slot, 3) vectors."""
        r = vectors.norm(dim=-1, keepdim=True)
        basis, harmonics = self._basis(r), self._harmonics(vectors / r)
        size = BLOCK if self.on_cpu else len(kinds)
        blocks = neighbours.split(size)
        angular: list[dict[Path, Tensor]] = [{} for _ in blocks]
        for path, coupling in self.coupling.items():
            folded = (harmonics[path[1]] @ coupling.flatten(1)).view(
                len(kinds), -1, 2 * path[2] + 1
            )
            for block, part in zip(angular, folded.mT.split(size), strict=True):
                block[path] = part
        x = [self.embedding[kinds].unsqueeze(1)]
        for layer in self.layers:
            hidden = silu(silu(basis @ layer.radial[0]) @ layer.radial[1])
            mixed = [part @ w for part, w in zip(x, layer.before, strict=True)]
            pieces = [
                self._convolve(layer, mixed, *block)
                if len(kinds) <= KEEP_MESSAGES_UP_TO or not self.on_cpu
                else checkpoint(self._convolve, layer, mixed, *block, use_reentrant=False)
                for block in zip(blocks, hidden.split(size), angular, strict=True)
            ]
            out = [torch.cat([p[k] for p in pieces]) @ w for k, w in enumerate(layer.after)]
            for k, w in enumerate(layer.skip):
                out[k] = out[k] + x[k] @ w
            scalars, *gates = (SILU_GAIN * silu(out[0])).split(
                [layer.scalars, *(part.shape[-1] for part in out[1:])], dim=-1
            )
            x = [scalars, *(part * gate for part, gate in zip(out[1:], gates, strict=True))]
        scale, shift = (self.state[f"rescale_atomic_energy.{k}"][kinds] for k in ("scale", "shift"))
        return (x[0] @ self.readout).flatten().double() * scale + shift


@cache
def load_network(model: str, device: str = "cpu") -> Network:
    return Network(model, device)


def evaluate(network: Network, cells: Sequence[Atoms]) -> list[dict[str, Any]]:
    """Each cell's raw Materials Project energy, forces and stress, from one call."""
    numbers = np.concatenate([atoms.numbers for atoms in cells])
    if unknown := set(numbers) - set(network.species):
        raise InputError(f"SevenNet was not trained on {chemical_symbols[min(unknown)]}.")
    ends = np.cumsum([0, *map(len, cells)])
    pairs = [pairs_within(atoms, network.cutoff) for atoms in cells]
    i, j = (np.concatenate([p[k] + n for p, n in zip(pairs, ends, strict=False)]) for k in (0, 1))
    vectors = np.concatenate([p[2] for p in pairs])
    slot = np.arange(len(i)) - np.searchsorted(i, i)
    neighbours = np.zeros((len(numbers), slot.max(initial=0) + 1), dtype=np.int64)
    # Padding lies beyond the cutoff, where the radial weights vanish.
    padded = np.full((*neighbours.shape, 3), network.cutoff, dtype=np.float32)
    neighbours[i, slot], padded[i, slot] = j, vectors
    kinds, others, inputs = (
        torch.as_tensor(array, device=network.device)
        for array in ([network.species[z] for z in numbers], neighbours, padded)
    )
    with torch.enable_grad():
        energies = network.energies(kinds, others, inputs.requires_grad_())
        slopes = torch.autograd.grad(energies.sum(), inputs)[0]
    gradient, by_atom = slopes.cpu().numpy()[i, slot].astype(float), energies.detach().cpu().numpy()
    forces = np.zeros((len(numbers), 3))
    np.add.at(forces, i, gradient)
    np.subtract.at(forces, j, gradient)
    found = []
    for atoms, (first, last) in zip(cells, pairwise(ends), strict=True):
        own, energy = slice(*np.searchsorted(i, [first, last])), float(by_atom[first:last].sum())
        stress = full_3x3_to_voigt_6_stress(vectors[own].T @ gradient[own] / atoms.get_volume())
        found.append(
            {
                "energy": energy,
                "free_energy": energy,
                "forces": forces[first:last],
                "stress": stress,
            }
        )
    return found


class SevenNet(Calculator):
    """`ask` gets a cell's results in its place, as from a batch."""

    implemented_properties = ["energy", "free_energy", "forces", "stress"]  # noqa: RUF012

    def __init__(
        self,
        model: str | Network = "sevennet-0",
        ask: Callable[[Atoms], dict[str, Any]] | None = None,
    ) -> None:
        super().__init__()
        self.network = load_network(model, torch_device()) if isinstance(model, str) else model
        self.ask = ask

    def calculate(
        self, atoms: Any = None, properties: Any = None, system_changes: Any = all_changes
    ) -> None:
        super().calculate(atoms, properties, system_changes)
        assert isinstance(self.atoms, Atoms)
        self.results = self.ask(self.atoms) if self.ask else evaluate(self.network, [self.atoms])[0]
