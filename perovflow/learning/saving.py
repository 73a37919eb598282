"""A model's file: a zip of NumPy arrays, one of which is JSON text. It names no class to load."""

import io
import json
import re
import types
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Protocol, Union, get_args, get_origin, get_type_hints

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from perovflow.errors import InputError
from perovflow.files import write_whole
from perovflow.learning.dataset import Dataset
from perovflow.learning.features import Floats
from perovflow.learning.gp import device

MODEL_FORMAT = 2
Arrays = dict[str, np.ndarray]


class Predictor(Protocol):
    def predict(self, rows: Dataset, many: int = 0) -> tuple[Floats, Floats]:
        """Means and standard deviations. `many` is the size of the whole job."""


@dataclass(frozen=True)
class Seen:
    """The rows that a model learnt from, on which its own predictions would flatter it."""

    fingerprints: NDArray[np.uint64]
    left_out: Floats  # each one's cross-validated prediction; NaN if it has none
    a_site: list[str]  # their elements


@dataclass(frozen=True)
class Model:
    """A trained model. Its predictions are in the units of its target."""

    target: str
    features: list[str]
    with_formulas: bool
    errors: list[dict[str, Any]]
    seen: Seen
    kind: str  # which says what the predictor is, since a file may not name a class
    predictor: Predictor

    @property
    def validation(self) -> pd.DataFrame:
        """Its errors on rows that it had not seen, as a DataFrame."""
        return pd.DataFrame(self.errors)

    def save(self, path: str | PathLike[str]) -> None:
        arrays: Arrays = {}
        text = json.dumps({"format": MODEL_FORMAT, "model": _flattened(self, arrays)})
        arrays["json"] = np.frombuffer(text.encode(), np.uint8)
        np.savez(buffer := io.BytesIO(), allow_pickle=False, **arrays)
        write_whole(Path(path).expanduser(), buffer.getvalue())


def _flattened(value: Any, arrays: Arrays) -> Any:
    if isinstance(value, torch.Tensor | np.ndarray):
        name = f"array{len(arrays)}"
        arrays[name] = value.cpu().numpy() if isinstance(value, torch.Tensor) else value
        return name
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, dict):
        return {name: _flattened(part, arrays) for name, part in value.items()}
    return [_flattened(item, arrays) for item in value] if isinstance(value, list) else value


def _built(kind: Any, value: Any, arrays: Any) -> Any:
    """The code's own annotations say what each part is."""
    if get_origin(kind) in (Union, types.UnionType):
        return None if value is None else _built(get_args(kind)[0], value, arrays)
    if kind is torch.Tensor:
        return torch.as_tensor(arrays[value], device=device())
    if get_origin(kind) is np.ndarray:
        return arrays[value]
    if get_origin(kind) is dict:
        return {name: _built(get_args(kind)[1], part, arrays) for name, part in value.items()}
    if is_dataclass(kind) and isinstance(kind, type):
        hints = get_type_hints(kind)  # a part that an older file lacks takes its default
        return kind(**{k: _built(hints[k], part, arrays) for k, part in value.items()})
    return (
        [_built(get_args(kind)[0], item, arrays) for item in value]
        if get_origin(kind) is list
        else value
    )


def _from_format_1(text: str) -> dict[str, Any]:
    """It had a field for each kind of predictor, and another name for one guess."""
    renamed = re.sub(r'(?<="guess": )"e_vac"|"e_vac"(?=: "array)', '"reduction"', text)
    model: dict[str, Any] = json.loads(renamed)["model"]
    kinds = {"surrogate": "default", "small": "small", "network": "paper"}
    parts = {
        kind: model.pop(field)
        for field, kind in (kinds | {"vacancy_network": "vacancy-paper"}).items()
    }
    return model | next({"kind": kind, "predictor": part} for kind, part in parts.items() if part)


def read_model(given: str | PathLike[str], class_of: Callable[[str], type]) -> Model:
    """`class_of` gives the predictor's class for each kind of model."""
    if not (path := Path(given).expanduser()).is_file():
        raise InputError(f"There is no file {path}.")
    try:
        with np.load(path, allow_pickle=False) as arrays:
            saved = json.loads(text := arrays["json"].tobytes().decode())
            if saved["format"] <= MODEL_FORMAT:
                model = _from_format_1(text) if saved["format"] == 1 else saved["model"]
                predictor = _built(class_of(model["kind"]), model["predictor"], arrays)
                return replace(_built(Model, model, arrays), predictor=predictor)
    except InputError:  # its surrogate is not installed
        raise
    except Exception:  # NumPy's own message would suggest unpickling it
        raise InputError(f"{path} is damaged, or is not a model that `train` wrote.") from None
    raise InputError(
        f"{path} has format {saved['format']}, and this perovflow reads up to {MODEL_FORMAT}. "
        "Upgrade perovflow."
    )
