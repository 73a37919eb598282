"""Reads a user's YAML file as plain data."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from perovflow.errors import InputError

MAX_BYTES = 2**20


def _expands_too_far(data: object) -> bool:
    """Aliases let a small file stand for a huge one, or for an endless one."""
    size, unread = 0, [data]
    while unread and size <= MAX_BYTES:
        item = unread.pop()
        children = (
            [*item, *item.values()]
            if isinstance(item, dict)
            else item
            if isinstance(item, list | tuple)
            else []
        )
        size += len(item) if isinstance(item, str) else 1 + len(children)
        unread += children
    return size > MAX_BYTES


def read_yaml(path: Path) -> dict[str, Any]:
    """YAML 1.2, in which No is nobelium. Tags that name classes are refused."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over 1 MB, the limit for a settings file.")
    try:
        data = YAML(typ="safe", pure=True).load(path.read_bytes())
    except MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        began = (
            f" ({error.context}, from line {error.context_mark.line + 1})"
            if error.context_mark
            else ""
        )
        spoilt = (
            path.read_bytes().lower().splitlines()[error.problem_mark.line :][:1] if line else []
        )
        if any(b"password" in text for text in spoilt):
            raise InputError(f"{path}{line}: not valid YAML. No password may stand here.") from None
        odd = b"\t" in path.read_bytes() or b"\xc2\xa0" in path.read_bytes()
        tabs = " Use plain spaces, not tabs or no-break spaces." * odd
        raise InputError(f"{path}{line}: not valid YAML: {error.problem}{began}.{tabs}") from None
    except (YAMLError, RecursionError, ValueError, TypeError) as error:
        raise InputError(f"{path}: not valid YAML: {' '.join(str(error).split()):.200}") from None
    if not isinstance(data, dict):
        raise InputError(f"{path} should hold 'key: value' lines, and has none.")
    if _expands_too_far(data):
        raise InputError(f"{path} expands to over 1 MB through its aliases.")
    return data
