"""A user's INCAR tags: checked, since VASP ignores a misspelt one, and sorted by what they do."""

import json
import re
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from perovflow.engines.dft import Energies, Moments, by_element
from perovflow.engines.vasp.scheme import SCHEME_TAGS, is_on, shipped_file
from perovflow.engines.vasp.tags import (
    DEFAULTS,
    EXCHANGE_WEIGHTS,
    HARMLESS,
    HARMLESS_FAMILIES,
    NEED_SWITCH,
    NESTED,
    PRECISION,
    REFUSED,
    SCALE,
    SCALE_FAMILIES,
)
from perovflow.errors import InputError, did_you_mean
from perovflow.settings import validated

PER_ELEMENT: dict[str, Any] = {
    "LDAUU": Energies,
    "LDAUJ": Energies,
    "LDAUL": Annotated[dict[str, Annotated[int, Field(ge=-1, le=3)]], BeforeValidator(by_element)],
    "MAGMOM": Moments,
}
# Before a tag that the lists lack, as a newer or patched VASP may have.
UNLISTED = "+"
LIMITS: dict[str, tuple[Any, str]] = {
    "EDIFFG": (lambda v: v < 0, "negative, a limit on forces"),
    "NSW": (lambda v: v > 1, "at least 2"),
    "IBRION": (lambda v: v in (1, 2, 3), "1, 2 or 3"),
    "ISIF": (lambda v: v in (2, 3, 4, 8), "2, 3, 4 or 8, which move the ions"),
    "ICHARG": (lambda v: v in (0, 2), "0 or 2"),
    "LORBIT": (lambda v: v >= 10, "at least 10, or no moments are written"),
    "LDAUTYPE": (lambda v: v in (1, 2), "1 or 2"),
    "ICORELEVEL": (lambda v: v in (0, 1), "0 or 1, which leave the core filled"),
    "ENCUT": (lambda v: v >= 100, "a cutoff in eV"),
}
TYPE_NAMES = {"bool": ".TRUE. or .FALSE.", "int": "a whole number", "float": "a number"}
LOGICAL = {"T": True, "TRUE": True, "F": False, "FALSE": False}


@cache
def _pymatgens_tags() -> dict[str, Any]:
    return dict(json.loads(shipped_file("incar_parameters.json").read_bytes()))


@cache
def _listed_tags() -> set[str]:
    lists = (SCHEME_TAGS, HARMLESS, PRECISION, SCALE, REFUSED, *NEED_SWITCH.values())
    return set(_pymatgens_tags()).union(*lists)


def _is_known(tag: str) -> bool:
    return tag in _listed_tags() or any(
        f.fullmatch(tag) for f in (HARMLESS_FAMILIES, SCALE_FAMILIES)
    )


def is_default(tag: str, value: Any) -> bool:
    return tag in DEFAULTS and DEFAULTS[tag] == (value.upper() if isinstance(value, str) else value)


def _value(tag: str, given: Any) -> Any:
    if tag in PER_ELEMENT:
        # pymatgen's tables nest the elements under the anion.
        nested = isinstance(given, Mapping) and isinstance(given.get("O"), Mapping)
        return validated(PER_ELEMENT[tag], given["O"] if nested else given, tag)
    text = " ".join(map(str, given)) if isinstance(given, list) else str(given)
    text = text.partition("!")[0].strip()
    if given is None or isinstance(given, Mapping) or not text or set(text) & set("\n\r;=#"):
        raise InputError(f"{tag} needs one plain value, not {given!r:.40}.")
    value: Any = LOGICAL.get(text.strip(".").upper(), text)
    for number in (float, int):
        try:
            value = number(re.sub(r"(?<=[\d.])[dD](?=[-+]?\d+$)", "e", text))
        except ValueError:
            break
    is_switch = isinstance(DEFAULTS.get(tag), bool)
    kinds = "bool" if is_switch else _pymatgens_tags().get(tag, {}).get("type", "")
    wanted = {"bool": (bool,), "int": (int,), "float": (int, float)}.get(kinds)
    if kinds == "int" and isinstance(value, float) and value.is_integer():
        value = int(value)
    if wanted and type(value) not in wanted:
        raise InputError(f"{tag} must be {TYPE_NAMES[kinds]}, not {text}.")
    if tag in LIMITS and not (isinstance(value, int | float) and LIMITS[tag][0](value)):
        raise InputError(f"{tag} must be {LIMITS[tag][1]}, not {text}.")
    return value


def _name(key: object) -> str:
    """In capitals. It keeps its + only if the tag is not known."""
    name = str(key).strip().upper()
    tag = name.removeprefix(UNLISTED)
    if NESTED.fullmatch(tag):
        raise InputError(f"{tag} cannot be set: custodian loses nested tags when it mends a run.")
    if _is_known(tag):
        return tag
    if not re.fullmatch(r"[A-Z][A-Z0-9_]*", tag):
        raise InputError(f"{tag!r:.40} is not the name of a tag.")
    if name == tag:
        raise InputError(
            f"VASP has no tag {tag}.{did_you_mean(tag, _listed_tags())} If your VASP has it, write "
            f"{UNLISTED}{tag}; the campaign then computes its own references."
        )
    return name


def checked_tags(given: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise InputError("write each tag as 'TAG: value' on a line of its own.")
    tags: dict[str, Any] = {}
    for key, value in given.items():
        if (tag := _name(key)) in tags:
            raise InputError(f"{tag} is given twice.")
        tags[tag] = _value(tag, value)
        if tag in REFUSED and not is_default(tag, tags[tag]):
            raise InputError(f"{tag} cannot be set: {REFUSED[tag]}.")
    return tags


def _keeps_scale(tag: str, tags: Mapping[str, Any]) -> bool:
    value = tags[tag]
    if tag in EXCHANGE_WEIGHTS:
        return bool(value == 1 - tags.get("AEXX", 0.25) * is_on(tags.get("LHFCALC")))
    if tag == "AGGAC":  # which a scheme holds only beside LUSE_VDW, though it acts without
        return is_default(tag, value) or is_on(tags.get("LUSE_VDW"))
    switch = next((name for name, needing in NEED_SWITCH.items() if tag in needing), None)
    return (
        any(tag in listed for listed in (HARMLESS, PRECISION, SCHEME_TAGS, PER_ELEMENT))
        or tag in ("LDAU", "LDAUTYPE")
        or bool(HARMLESS_FAMILIES.fullmatch(tag))
        or is_default(tag, value)
        or (switch is not None and not is_on(tags.get(switch) or tags.get("LVDW")))
        or (tag, str(value).upper()[0]) in {("ISPIN", "2"), ("PREC", "A"), ("ICORELEVEL", "1")}
    )


def unusual(tags: Mapping[str, Any]) -> dict[str, Any]:
    """The tags not known to leave the scale of energies alone. They are taken to change it."""
    return {tag: value for tag, value in tags.items() if not _keeps_scale(tag, tags)}
