"""The choice of a device. No GPU is here, so torch is made to behave as it does with one."""

import os
import threading

import pandas as pd
import pytest
import torch
from helpers import toy_campaign
from services import only

import perovflow
from perovflow import InputError, devices
from perovflow.devices import DEVICE, torch_device
from perovflow.engines.potential import Potential
from perovflow.execution import local
from perovflow.execution.local import Local
from perovflow.learning import gp, threads

NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"


class Card:
    """Its tensors are the CPU's. It notes the thread of each call of `cholesky`."""

    def __init__(self, monkeypatch):
        self.works, self.callers, cholesky = True, [], torch.linalg.cholesky

        def noted(matrix):
            self.callers.append(threading.current_thread())
            return cholesky(matrix)

        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.linalg, "cholesky", noted)
        monkeypatch.setattr(local, "which", lambda program: program)
        for name in ("eye", "as_tensor"):
            monkeypatch.setattr(torch, name, self._on_the_cpu(getattr(torch, name)))

    def _on_the_cpu(self, make):
        def made(*arguments, device=None, **options):
            if str(device).startswith("cuda") and not self.works:
                raise RuntimeError(f"{NO_KERNEL}\nSearch for cudaErrorNoKernelImageForDevice")
            return make(*arguments, **options)

        return made


def forget():
    devices.prefer_device("auto")
    for function in (devices._fault, devices._best_device, gp.device):
        function.cache_clear()


@pytest.fixture
def card(monkeypatch):
    monkeypatch.delenv(DEVICE, raising=False)
    forget()
    yield Card(monkeypatch)
    forget()


def test_a_card_that_works_is_used(card):
    assert (torch_device(), gp.device().type) == ("cuda", "cuda")
    assert Local().batch_size(Potential()) == 32 and not Local(device="cpu").batch_size(Potential())


def test_a_card_that_torch_has_no_kernels_for_gives_way_to_the_cpu(card, caplog):
    card.works = False
    assert (torch_device(), gp.device().type) == ("cpu", "cpu")
    assert Local().batch_size(Potential()) == 0 and caplog.text.count(NO_KERNEL) == 1


def test_a_card_that_is_asked_for_must_work(card):
    card.works = False
    with pytest.raises(InputError, match=f"cannot compute on cuda:1 .{NO_KERNEL}"):
        perovflow.check(toy_campaign(executor={"device": "GPU:1"}))


def test_the_setting_comes_before_the_variable(card, monkeypatch):
    monkeypatch.setenv(DEVICE, " CPU")
    assert [torch_device(s) for s in (None, "auto", "cuda:0")] == ["cpu", "cpu", "cuda:0"]
    monkeypatch.setenv(DEVICE, "tpu")
    with pytest.raises(InputError, match="PEROVFLOW_DEVICE: 'tpu' is no device"):
        torch_device()


def test_a_campaign_on_the_cpu_never_touches_the_card(card, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", pytest.fail)
    table = perovflow.run(toy_campaign(executor={"device": "cpu", "workers": 1}), tmp_path)
    assert len(table) == 6 and gp.device().type == "cpu"


def test_linear_algebra_is_loaded_before_threads_ask_for_it(tmp_path, request, monkeypatch):
    formulas = [f"{a}{b}O3" for a in ("La", "Sr", "Ca", "Y") for b in ("Fe", "Mn", "Co", "Ti")]
    table = pd.DataFrame({"formula": formulas, "e_form": [-2 - k / 20 for k in range(16)]})
    perovflow.train(table, "e_form", output=tmp_path / "model")
    card = request.getfixturevalue("card")
    monkeypatch.setattr(threads, "SMALLEST_SHARE", 4)
    with threads.torch_threads(4):
        perovflow.predict(tmp_path / "model", table[["formula"]])
    first, *later = card.callers
    assert first is threading.main_thread() and set(later) - {first}


# A calculator's package that, like CUDA, is of no use in a process forked after its import.
FORKLESS = """
import os, toy
IMPORTED_BY = os.getpid()
class Forkless(toy.Toy):
    def __init__(self):
        super().__init__()
        with open(os.environ["BUILT"], "a") as file:
            print(os.getpid(), file=file)
    def calculate(self, *arguments):
        if os.getpid() != IMPORTED_BY:
            raise RuntimeError("Cannot re-initialize CUDA in forked subprocess")
        super().calculate(*arguments)
SOURCE = toy.CalculatorSource(Forkless, scale="mp2020")
"""


@only("slurm")
def test_a_job_builds_a_calculator_after_its_fork_and_once_in_a_lane(tmp_path, site, monkeypatch):
    (info := tmp_path / "forkless-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: forkless\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[perovflow.calculators]\nforkless = forkless:SOURCE\n")
    (tmp_path / "forkless.py").write_text(FORKLESS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("BUILT", str(built := tmp_path / "built"))
    site["executor"]["resources"] = {"cores": 2, "pack": 4}
    campaign = toy_campaign(engine={"model": "forkless"}, budget=4)
    assert len(perovflow.run(campaign, tmp_path / "c", site=site)) == 4
    assert len(built.read_text().split()) == 2
