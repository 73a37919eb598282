"""Writes a commented campaign file from the schema."""

import io
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from ruamel.yaml import YAML

from perovflow.campaign.file.loading import engine_and_cell, load_campaign
from perovflow.campaign.file.location import CAMPAIGN_FILE
from perovflow.campaign.file.schema import Common
from perovflow.campaign.plan import space_of
from perovflow.chemistry.elements import SITES
from perovflow.engines.base import Engine
from perovflow.errors import InputError
from perovflow.files import Where


def inline(value: Any) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style, yaml.width = True, 10_000
    yaml.dump({"key": value}, text)
    return text.getvalue().strip().removeprefix("{key: ").removesuffix("}")


def fields(kind: type[BaseModel]) -> dict[str, FieldInfo]:
    """What it is comes first, and where it runs last."""
    own = kind.model_fields
    last = Common.model_fields if issubclass(kind, Common) else {}
    return {name: own[name] for name in sorted(own, key=lambda n: (n != "name", n in last))}


def _lines(model: BaseModel, depth: int = 0) -> list[str]:
    lines, indent, values = [], "  " * depth, model.model_dump(mode="json")
    for name, field in fields(type(model)).items():
        lines += [""] * (depth == 0)
        lines += [f"{indent}# {line}" for line in textwrap.wrap(field.description or "", 90)]
        value, left_open = getattr(model, name), name not in {"name", *model.model_fields_set}
        if isinstance(value, BaseModel) and not (isinstance(model, Engine) and left_open):
            lines += [f"{indent}{name}:", *_lines(value, depth + 1)]
        elif isinstance(model, Engine) and left_open:  # so that a site file can fill it
            usual = "" if value in (None, {}) else f" {inline(values[name])}"
            lines.append(f"{indent}# {name}:{usual}")
        elif value is None or (value in ({}, ()) and name != "dopants"):
            lines.append(f"{indent}# {name}:")
        else:
            text = inline(values[name])
            numeric = name in ("fractions", "oxygen_deficiency")
            lines.append(f"{indent}{name}: {text.replace(chr(39), '') if numeric else text}")
    return lines


def init(
    directory: Where,
    host: str,
    dope: Mapping[str, Sequence[str] | str] | None = None,
    budget: int = 30,
    engine: Where | Mapping[str, Any] = "potential",
) -> Path:
    """Writes `directory`/campaign.yaml, for example with dope={"A": ["Sr", "Ba"], "B": ["Co"]}.

    With an element in place of A and B, as in dope={"O": ["Pt"]}, it is over the dopants' sites.
    """
    common = {"host": host, "budget": budget, "engine": engine_and_cell(engine)[0]}
    if len(dope := dope or {}) == 1 and (site := next(iter(dope))).upper() not in SITES:
        campaign = load_campaign(common | {"substitute": site, "dopants": dope[site]})
    else:
        campaign = load_campaign(common | {"sites": {k: {"dopants": v} for k, v in dope.items()}})
    space_of(campaign)
    file = Path(directory).expanduser() / CAMPAIGN_FILE
    if file.exists():
        raise InputError(f"{file} exists already. Edit it, or name another folder.")
    file.parent.mkdir(parents=True, exist_ok=True)
    header = "# A perovflow campaign. Try it with `perovflow check`, start it with `perovflow run`."
    file.write_text("\n".join([header, *_lines(campaign), ""]), encoding="utf-8")
    return file
