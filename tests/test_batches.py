"""Many cells in one call of the network, as on a GPU. Here the device is the CPU."""

import pytest
import torch
from ase.build import bulk
from helpers import finished_steps, toy_campaign

import perovflow
from perovflow import InputError
from perovflow.engines import batching
from perovflow.engines.potential import Potential
from perovflow.engines.sevennet import Network, evaluate, load_network
from perovflow.execution import local
from perovflow.structures.slabs import lepidocrocite

CELLS = [bulk("MgO", "rocksalt", 4.1), lepidocrocite(), bulk("Cu", cubic=True)]
for seed, cell in enumerate(CELLS):
    cell.rattle(0.05, seed)


def test_a_batch_gives_each_cell_its_own_results():
    network = load_network("sevennet-0")
    for atoms, together in zip(CELLS, evaluate(network, CELLS), strict=True):
        for name, alone in evaluate(network, [atoms])[0].items():
            assert together[name] == pytest.approx(alone, abs=2e-5)


def test_no_tensor_stays_behind_on_the_cpu():
    """Torch's meta device computes nothing, but refuses to be mixed with another."""
    with torch.device("meta"):
        inputs = torch.zeros(400, dtype=int), torch.zeros(400, 9, dtype=int), torch.ones(400, 9, 3)
    assert Network("sevennet-l3i5", "meta").energies(*inputs).device.type == "meta"


def test_one_bad_cell_costs_only_itself():
    found = {}

    def job(atoms):
        try:
            found[len(atoms)] = Potential().calculator.get_potential_energy(atoms)
        except InputError as error:
            found[len(atoms)] = str(error)

    cells = [CELLS[0], bulk("Ra", "bcc", 5.1)]
    batching.Batch(load_network("sevennet-0")).run([lambda a=a: job(a) for a in cells])
    assert found == {2: pytest.approx(-11.9, abs=0.2), 1: "SevenNet was not trained on Ra."}


def test_with_a_gpu_a_campaign_runs_in_batches_and_ends_as_workers_would(tmp_path, monkeypatch):
    sizes = []

    def counted(network, cells):
        sizes.append(len(cells))
        return evaluate(network, cells)

    monkeypatch.setattr(local, "has_gpu", lambda setting: True)
    monkeypatch.setattr(batching, "evaluate", counted)
    table = perovflow.run(toy_campaign(engine="potential", budget=5), tmp_path)
    assert max(sizes) == 4 and len(finished_steps(tmp_path)) == 5
    alone = perovflow.relax(table.formula.tolist(), workers=1)
    assert table.e_form.tolist() == pytest.approx(alone.e_form.tolist(), abs=1e-3)
