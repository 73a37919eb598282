"""Whether torch computes on the CPU or on a GPU."""

import logging
import os
import re
import threading
from functools import cache
from typing import Annotated

from pydantic import AfterValidator

from perovflow.errors import InputError

log = logging.getLogger(__name__)

DEVICE = "PEROVFLOW_DEVICE"

_one_trial_at_a_time = threading.Lock()
_preferred = "auto"


def _checked(given: str) -> str:
    name = re.sub("^gpu", "cuda", given.strip().lower())
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise InputError(f"'{given}' is no device. Write auto, cpu, cuda or cuda:1, say.")
    return name


Device = Annotated[str, AfterValidator(_checked)]


def prefer_device(setting: str) -> None:
    """Makes a campaign's setting that of this process, until the next campaign's."""
    global _preferred
    _preferred = setting


def named_device(setting: str | None = None) -> str:
    """The setting, or where that is auto the variable. It imports nothing, and tries nothing."""
    if (setting := setting or _preferred) != "auto":
        return setting
    try:
        return _checked(os.environ.get(DEVICE) or "auto")
    except InputError as error:
        raise InputError(f"{DEVICE}: {error}") from None


@cache
def _fault(device: str) -> str:
    """What goes wrong on it. `cuda.is_available` is true even of a card that torch has no code for.

    The operation tried is a Cholesky factorisation, because torch loads CUDA's linear algebra at
    its first use, and fails if two threads get there at once.
    """
    import torch

    try:
        torch.linalg.cholesky(2 * torch.eye(2, dtype=torch.float64, device=device)).sum().item()
    except Exception as error:  # torch has no one class for these
        return str(error).strip().partition("\n")[0] or type(error).__name__
    return ""


@cache
def _best_device() -> str:
    import torch

    if not torch.cuda.is_available():
        return "cpu"
    if fault := _fault("cuda"):
        log.warning("This torch cannot compute on the GPU, so it uses the CPU: %s", fault)
    return "cpu" if fault else "cuda"


def torch_device(setting: str | None = None) -> str:
    """A device that has been seen to work. This starts CUDA, which no forked process can use."""
    name = named_device(setting)
    with _one_trial_at_a_time:
        if name == "auto":
            return _best_device()
        if name != "cpu" and (fault := _fault(name)):
            raise InputError(
                f"Torch cannot compute on {name} ({fault}). Set executor.device or {DEVICE} to "
                "cpu or auto."
            )
    return name
