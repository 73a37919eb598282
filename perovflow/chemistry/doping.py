"""The settings that say what may go on a site, and in what shares."""

import re
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, model_validator

from perovflow.chemistry.composition import share_text
from perovflow.chemistry.elements import NONMETALS, cation
from perovflow.chemistry.notation import meant
from perovflow.errors import InputError
from perovflow.settings import Settings

MAX_SITES = 400  # of one kind, in the largest cell
RANGE = re.compile(r"(\S+?) *(?:\.\.|to) *(\S+?),? +(?:step|by|in steps of) +(\S+)", re.IGNORECASE)


def listed(read: Callable[[Any], Any], separators: str) -> Callable[[Any], Any]:
    """A list, one value, or several in one string; without repeats, and sorted."""

    def convert(given: Any) -> Any:
        if isinstance(given, str):
            given = re.split(separators, given.strip())
        items = given if isinstance(given, list | tuple | set | np.ndarray) else [given]
        return sorted({read(item) for item in items if item is not None and item != ""})

    return convert


def _dopant(given: object) -> str:
    if (symbol := cation(given)) in NONMETALS:
        raise InputError(f"{symbol} cannot be a cation of a perovskite oxide.")
    return symbol


def _share(given: object) -> Fraction:
    if not 0 <= (share := given if isinstance(given, Fraction) else meant(given)) <= 1:
        raise InputError(f"{given} is not a fraction between 0 and 1.")
    if share.denominator > MAX_SITES:
        nearest = share_text(max(share.limit_denominator(40), Fraction(1, 40)))
        raise InputError(
            f"{given} does not fit any cell. The nearest that fits 200 atoms is {nearest}."
        )
    return share


def _shares(given: Any) -> Any:
    """A list, or a range: {from: 0, to: 0.5, step: 1/8} or '0 to 0.5 step 1/8'."""
    ends: Any = isinstance(given, str) and (found := RANGE.fullmatch(given)) and found.groups()
    if isinstance(given, Mapping):
        keys = {str(key).strip().lower(): value for key, value in given.items()}
        if not {"to", "step"} <= set(keys) <= {"from", "to", "step"}:
            raise InputError("a range has the keys from, to and step.")
        ends = keys.get("from", 0), keys["to"], keys["step"]
    if not ends:
        if isinstance(given, str) and re.fullmatch(r"0,1", given.strip()):
            raise InputError("'0,1' could be a tenth, or 0 and 1. Write 0.1 or [0, 1].")
        points = isinstance(given, str) and re.search("[./]", given)
        return listed(_share, r"[;,\s]+" if points else r";|,?\s+")(given)
    first, last, step = map(_share, ends)
    if not step or last < first or (last - first) % step:
        raise InputError(f"steps of {ends[2]} do not lead from {ends[0]} to {ends[1]}.")
    return [first + k * step for k in range((last - first) // step + 1)]


Share = Annotated[
    Fraction,
    PlainValidator(_share, json_schema_input_type=float | str),
    PlainSerializer(share_text),
]
Shares = Annotated[
    tuple[Share, ...], BeforeValidator(_shares), Field(min_length=1, max_length=MAX_SITES + 1)
]


class Doping(Settings):
    """What may replace the host on one site."""

    section: ClassVar[str] = "doping"
    dopants: Annotated[tuple[str, ...], BeforeValidator(listed(_dopant, r"[,;\s]+"))] = Field(
        (),
        description="Elements that may replace the host's, or fill the site if there is no host.",
    )
    fractions: Shares = Field(
        tuple(Fraction(n, 4) for n in range(5)),
        description="The shares of the site that each dopant may take; 0 allows the undoped site. "
        "A list, or a range such as {from: 0, to: 0.5, step: 1/8}.",
    )
    max_dopants: int = Field(2, ge=1, description="The most dopants on this site at once.")

    @model_validator(mode="before")
    @classmethod
    def _bare_list(cls, given: Any) -> Any:
        return {"dopants": given} if isinstance(given, list | str) else given


class Sites(Settings):
    A: Doping = Field(Doping(), description="The twelve-coordinated site.")
    B: Doping = Field(Doping(), description="The octahedral site.")
