"""The one check on where a command writes: the file can be written, and replaces no input."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import wraps
from inspect import signature
from os import PathLike
from pathlib import Path
from typing import Literal, ParamSpec, TypeVar

from perovflow.campaign.file.location import CAMPAIGN_FILE, campaign_folder
from perovflow.errors import InputError, PerovflowError

P = ParamSpec("P")
T = TypeVar("T")
FileKind = Literal["table", "figure", "page", "model"]

SUFFIXES: dict[FileKind, tuple[tuple[str, ...], str]] = {
    "table": ((".csv", ".txt", ""), "results are CSV, so name a .csv file"),
    "figure": ((".png", ".svg", ".pdf"), "a figure is a .png, .svg or .pdf file"),
    "page": ((".html", ".htm"), "the report is a page, so name a .html file"),
}
NOT_FOR_MODELS = (".csv", ".tsv", ".xlsx", ".parquet", ".yaml")


def _is_campaign_input(folder: Path, target: Path, seen: set[Path]) -> bool:
    """Whether the campaign in this folder is kept in the target, or was last run with it."""
    from perovflow.stores.database import ADDRESS_FILE, Database

    with suppress(PerovflowError), Database(folder) as database:
        own = [ADDRESS_FILE, database.address.store.model_dump(), database.campaign().settings]
        return _is_input(own, target, folder, seen)
    return False


def _is_named(path: Path, target: Path, seen: set[Path]) -> bool:
    """Whether the path is the target, or is a campaign or a file of settings that names it."""
    if not path.exists() or path.resolve() in seen:
        return False
    seen.add(path.resolve())
    if path.samefile(target):
        return True
    if path.is_dir():
        # Of a tree of runs or structures, any file but a table of results may be read.
        inside = target.resolve().is_relative_to(path.resolve()) and not target.suffix
        files = [path / CAMPAIGN_FILE, path.resolve().with_suffix(".yaml")]
        return (
            inside
            or any(_is_named(file, target, seen) for file in files)
            or _is_campaign_input(path, target, seen)
        )
    if path.suffix.lower() not in (".yaml", ".yml"):
        return False
    from perovflow.yamlfile import read_yaml

    with suppress(InputError):
        return _is_input(
            [read_yaml(path), campaign_folder(path.absolute())], target, path.parent, seen
        )
    return False


def _is_input(given: object, target: Path, folder: Path, seen: set[Path]) -> bool:
    """Whether an argument names the target, at any depth. Relative paths start from `folder`."""
    if isinstance(given, Mapping):
        given = list(given.values())
    if isinstance(given, list | tuple | set):
        return any(_is_input(part, target, folder, seen) for part in given)
    if not isinstance(given, str | PathLike):
        return False
    names = {str(given), str(given).rpartition(":")[0]} - {""}  # a source is FILE:COLUMN
    with suppress(OSError, ValueError, RuntimeError):  # text that can be no file's name
        return any(_is_named(folder / Path(name).expanduser(), target, seen) for name in names)
    return False


def _check(path: Path, kind: FileKind, inputs: list[object]) -> None:
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder, or its folder does not exist.")
    if path.exists() and _is_input(inputs, path, Path(), set()):
        raise InputError(f"Cannot write {path}: it is an input, which would be lost.")
    if kind == "model":
        if path.suffix.lower() in NOT_FOR_MODELS:
            raise InputError(f"Cannot write {path}: this is no table, so give it another name.")
    elif path.suffix.lower() not in SUFFIXES[kind][0]:
        raise InputError(f"Cannot write {path}: {SUFFIXES[kind][1]}.")


def writes(**kinds: FileKind) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Marks the arguments of a command that name files to write. All others count as inputs.

    They are checked before any work is done, so that its results have somewhere to go.
    """

    def decorate(command: Callable[P, T]) -> Callable[P, T]:
        @wraps(command)
        def guarded(*arguments: P.args, **options: P.kwargs) -> T:
            call = signature(command).bind(*arguments, **options)
            for name, value in call.arguments.items():
                if isinstance(value, Iterator):  # such as a glob, which can be read only once
                    call.arguments[name] = list(value)
            inputs = [value for name, value in call.arguments.items() if name not in kinds]
            taken: set[Path] = set()
            for name in (name for name in kinds if call.arguments.get(name)):
                _check(path := Path(call.arguments[name]).expanduser(), kinds[name], inputs)
                if path.resolve() in taken:
                    raise InputError(f"Cannot write two results to {path}. Give each its own file.")
                taken.add(path.resolve())
            return command(*call.args, **call.kwargs)

        return guarded

    return decorate
