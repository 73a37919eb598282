"""A site file: what belongs to a machine rather than to a campaign."""

import logging
from typing import Any, TypeVar

from pydantic import Field

from perovflow.campaign.file.schema import Common
from perovflow.engines.base import Engine
from perovflow.engines.choice import load_engine
from perovflow.engines.vasp.engine import Vasp
from perovflow.errors import InputError
from perovflow.execution.choice import AnyExecutor
from perovflow.records import CampaignRecord
from perovflow.settings import Settings, first_defaults
from perovflow.stores.profiles import Profile

log = logging.getLogger(__name__)

C = TypeVar("C", bound=Common)
TABLES = ("incar", "potcar")  # which are merged entry by entry


def _stated(engine: Engine) -> dict[str, Any]:
    return engine.model_dump(mode="json", include=engine.model_fields_set)


class Site(Settings):
    store: Profile | None = Field(None, description="Replaces the campaign's.")
    executor: AnyExecutor | None = Field(None, description="Replaces the campaign's.")
    vasp: Vasp | None = Field(None, description="VASP settings that the campaign leaves open.")

    def applied_to(self, campaign: C, before: CampaignRecord | None = None) -> C:
        if before and before.settings and before.site_vasp is None:
            self._refuse_reversal(campaign.engine, before.settings["engine"])
        verifier = campaign.verify.engine and self.filled(campaign.verify.engine)
        changes = {name: value for name in ("store", "executor") if (value := getattr(self, name))}
        changes |= {"engine": self.filled(campaign.engine), "site": None}
        changes["verify"] = campaign.verify.model_copy(update={"engine": verifier})
        applied = campaign.model_copy(update=changes)
        applied._site_vasp = _stated(self.vasp) if self.vasp else {}
        return applied

    def filled(self, engine: Engine) -> Engine:
        """The engine, with the site's values for whatever its own settings do not state."""
        if not (self.vasp and isinstance(engine, Vasp)):
            return engine
        ours, theirs = _stated(self.vasp), _stated(engine)
        tables = {name: ours.get(name, {}) | theirs.get(name, {}) for name in TABLES}
        return load_engine(ours | theirs | tables | {"name": "vasp"})

    def _refuse_reversal(self, engine: Engine, ran_with: dict[str, Any]) -> None:
        """In a store of format 1 the site's value may have won over one that the file states."""
        if not (self.vasp and isinstance(engine, Vasp)):
            return
        ours, theirs, usual = _stated(self.vasp), _stated(engine), first_defaults()["vasp"]
        for key in sorted(ours.keys() & theirs.keys() - {*TABLES}):
            if ran_with.get(key) == ours[key] != theirs[key] == usual.get(key):
                raise InputError(
                    f"This campaign has run with its site's {key}, {ours[key]}, but its own file "
                    f"says {theirs[key]}, and that now wins. To go on as before, delete the line "
                    f"'{key}' under 'engine' in the campaign's file."
                )
