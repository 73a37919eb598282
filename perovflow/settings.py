"""The base of everything a user configures: frozen, forgiving of spelling, strict on meaning."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar, get_args, overload

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import ErrorDetails

from perovflow.errors import InputError, did_you_mean

T = TypeVar("T")
Defaults = dict[str, dict[str, Any]]  # by section

_EARLIER: ContextVar[Defaults] = ContextVar("earlier_defaults")


def _plain(key: object) -> str:
    return str(key).strip().lower().replace("-", "_").replace(" ", "_")


def plain_choice(given: object) -> object:
    """One of a setting's fixed choices, in any letter case and with spaces or hyphens."""
    return _plain(given) if isinstance(given, str) else given


class Settings(BaseModel):
    """Keys match in any letter case. An unknown key is an error that suggests the right one."""

    # Settings that can change a result name their section, under which defaults are recorded.
    section: ClassVar[str] = ""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        str_strip_whitespace=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        fields = {_plain(name): name for name in cls.model_fields}
        known: dict[str, Any] = {}
        for key, value in given.items():
            name = fields.get(_plain(key))
            if name is None:
                hint = did_you_mean(str(key), fields.values())
                raise InputError(
                    f"unknown key '{key}'.{hint or ' The keys are ' + ', '.join(fields.values())}"
                )
            if name in known:
                raise InputError(f"the key '{name}' is given twice.")
            allowed = cls.model_fields[name].annotation
            if isinstance(value, bool) and bool not in (allowed, *get_args(allowed)):
                # pydantic would read true as 1. For what false turns off, it means the default.
                if Literal[False] not in get_args(allowed):
                    raise InputError(f"'{name}' cannot be {str(value).lower()}.")
                value = None if value else False
            known[name] = value
        # A key with nothing after it means its default.
        stated = {name: value for name, value in known.items() if value is not None}
        return _EARLIER.get({}).get(cls.section, {}) | stated

    def departures(self, exclude: Collection[str] = ()) -> dict[str, Any]:
        """The values that differ from the first release's defaults. Hashes are made of these.

        Those defaults never change, so the result stands for the settings in full: a changed
        default gives another hash, while a setting added later renames nobody's stored work.
        """
        first = first_defaults().get(self.section, {})
        return {
            name: part.departures() if isinstance(part := getattr(self, name), Settings) else value
            for name, value in self.model_dump(mode="json", exclude=set(exclude)).items()
            if name not in first or value != first[name]
        }


@cache
def first_defaults() -> Defaults:
    """A setting that was added later is there with the value that gives the first behaviour."""
    return dict(json.loads((files("perovflow") / "data" / "first_defaults.json").read_bytes()))


def present_defaults(kind: type[Settings] = Settings) -> Defaults:
    """Of every section whose settings have been imported."""
    found: Defaults = {}
    for each in kind.__subclasses__():
        found |= present_defaults(each)
        if vars(each).get("section"):
            nested = {"store", "executor", "site"}  # which belong to the machine
            found[each.section] = each.model_construct().model_dump(mode="json", exclude=nested)
    return found


@contextmanager
def with_defaults(recorded: Defaults) -> Iterator[None]:
    """Settings that are read meanwhile take a campaign's own defaults in place of today's."""
    first, earlier = first_defaults(), Defaults()
    for section, present in present_defaults().items() if recorded else ():
        kept = first.get(section, {}) | recorded.get(section, {})
        earlier[section] = {k: v for k, v in kept.items() if k in present and v != present[k]}
    token = _EARLIER.set(earlier)
    try:
        yield
    finally:
        _EARLIER.reset(token)


def tagged(key: str, *choices: str) -> Callable[[Any], Any]:
    """Reads a choice between settings: its name alone, or a mapping with the name under `key`.

    A mapping without a name means the first choice.
    """

    def read(given: Any) -> Any:
        if given is None or isinstance(given, str):
            given = {key: given}
        if not isinstance(given, Mapping):
            return given
        rest = {k: v for k, v in given.items() if _plain(k) != key}
        name = next((v for k, v in given.items() if _plain(k) == key), None) or choices[0]
        if _plain(name) not in choices:
            hint = did_you_mean(str(name), choices) or f" The choices are {', '.join(choices)}."
            raise InputError(f"unknown {key} '{name}'.{hint}")
        return {key: _plain(name), **rest}

    return read


def _explain(error: ErrorDetails) -> str:
    where = ".".join(
        str(part) for part in error["loc"] if isinstance(part, str) and "[" not in part
    )
    if error["type"] == "value_error":
        what = str(error["ctx"]["error"])
    elif error["type"] == "missing":
        what = "this key is required."
    elif error["type"] in ("model_type", "model_attributes_type", "dict_type"):
        what = f"expected 'key: value' lines, not {error['input']!r:.60}."
    else:
        what = f"{error['msg'].replace('Input should', 'should')}, not {error['input']!r:.60}."
    return f"{where}: {what}" if where else what


def beside_source(path: Path, info: ValidationInfo) -> Path:
    """A path is relative to the file that names it, so that it means the same under cron."""
    return ((info.context or Path()) / path.expanduser()).absolute()


NamedPath = Annotated[Path, AfterValidator(beside_source)]


@overload
def validated(kind: type[T] | TypeAdapter[T], given: object, source: str | Path = "") -> T: ...
@overload
def validated(kind: object, given: object, source: str | Path = "") -> Any: ...
def validated(kind: Any, given: object, source: str | Path = "") -> Any:
    """`given` as a `kind`, or one InputError that lists what is wrong with it."""
    adapter = kind if isinstance(kind, TypeAdapter) else TypeAdapter(kind)
    try:
        return adapter.validate_python(
            given, context=source.parent if isinstance(source, Path) else None
        )
    except ValidationError as error:
        causes = " ".join(dict.fromkeys(_explain(detail) for detail in error.errors()[:5]))
        raise InputError(f"{source}: {causes}" if source else causes) from None


def names(given: str | Sequence[str]) -> list[str]:
    """From a list, or from text such as 'a, b'; without repeats."""
    parts = given.split(",") if isinstance(given, str) else given
    return list(dict.fromkeys(name.strip() for name in parts if name.strip()))
