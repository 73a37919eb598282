"""Writes campaign_file.md from the schema. Run by `make schemas`."""

from pathlib import Path

from pydantic import BaseModel
from pydantic_core import PydanticUndefined, to_jsonable_python

from perovflow.campaign.file.dopant_sites import DopantCampaign
from perovflow.campaign.file.schema import Campaign, Common
from perovflow.commands.init import fields, inline
from perovflow.engines.gpaw import Gpaw
from perovflow.engines.potential import Potential
from perovflow.engines.vasp.engine import Vasp
from perovflow.execution.cluster.kinds import Cluster, Scheduler
from perovflow.execution.cluster.settings import Queued, Resources
from perovflow.execution.local import Local
from perovflow.stores.profiles import MongoProfile, SQLiteProfile

FILE = Path(__file__).with_name("campaign_file.md")
OPENING = """\
# The campaign file

This page is written from the schema by `make schemas`. `perovflow init` writes the same keys, as a
commented file. [Campaigns](campaigns.md#the-file) has an example and the rules of spelling.
"""
SECTIONS = {
    "Over compositions": Campaign,
    "Over the sites of dopants": DopantCampaign,
    "Of either kind": Common,
    "engine: potential": Potential,
    "engine: vasp": Vasp,
    "engine: gpaw": Gpaw,
    "store: sqlite": SQLiteProfile,
    "store: mongodb": MongoProfile,
    "executor: local": Local,
    "executor: slurm or pbs": Scheduler,
    "executor: fireworks": Cluster,
    "Each of executor.resources": Resources,
}


def rows(kind, defaults=None, prefix=""):
    for name, field in fields(kind).items():
        shared = kind is not Common and issubclass(kind, Common) and name in Common.model_fields
        shared |= kind is Cluster and name in Queued.model_fields
        if shared or name in ("name", "type"):
            continue
        value, inner = getattr(defaults, name, field.default), field.annotation
        if isinstance(inner, type) and issubclass(inner, BaseModel):
            yield f"{prefix}{name}", "", field.description
            yield from rows(inner, value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", shown(value), field.description or ""


def shown(value):
    if value is PydanticUndefined:
        return "required"
    if isinstance(value, BaseModel):
        value = getattr(value, "name", None) or value.type
    plain = to_jsonable_python(value, fallback=str)
    return "" if plain in (None, [], {}, "") else f"`{inline(plain).replace(chr(39), '')}`"


def page():
    lines = [OPENING]
    for title, kind in SECTIONS.items():
        lines += [f"## {title}", "", "| Key | Default | Meaning |", "|---|---|---|"]
        lines += [f"| `{key}` | {default} | {meaning} |" for key, default, meaning in rows(kind)]
        lines += [""]
    return "\n".join(lines)


if __name__ == "__main__":
    FILE.write_text(page(), encoding="utf-8")
