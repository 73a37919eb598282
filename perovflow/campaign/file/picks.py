"""The settings that say how candidates are picked."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, StringConstraints

from perovflow.errors import InputError
from perovflow.learning.goal import Goal, Rule, Window, constraint, objective
from perovflow.settings import NamedPath, Settings, plain_choice
from perovflow.tables.columns import quantity

RULES = {"ei": "improvement", "ucb": "confidence", "lcb": "confidence", "pi": "probability"}


def _rule(given: object) -> object:
    name = str(plain_choice(given)).removeprefix("expected_").removesuffix("_bound")
    return RULES.get(name, name)


def _several(given: object) -> object:
    return [given] if isinstance(given, str) else given


def texts(given: Any) -> list[str]:
    """Objectives or constraints: a list, text with commas, or {name: [low, high] or highest}."""
    if isinstance(given, Mapping):
        windows = {
            k: v if isinstance(v, list) and len(v) == 2 else [None, v] for k, v in given.items()
        }
        return [
            f"{'' if low is None else f'{low} <= '}{k}{'' if high is None else f' <= {high}'}"
            for k, (low, high) in windows.items()
        ]
    return list(map(str, given)) if isinstance(given, list | tuple) else str(given).split(",")


class Picks(Settings):
    section: ClassVar[str] = "picks"

    model: Annotated[str, StringConstraints(to_lower=True)] = Field(
        "default", description="The surrogate: default, or the name of a registered one."
    )
    rule: Annotated[Rule | Literal["auto"], BeforeValidator(_rule)] = Field(
        "auto",
        description="improvement, confidence, thompson or probability. `auto` is probability for "
        "e_above_hull or with a threshold, and otherwise improvement.",
    )
    threshold: float | None = Field(
        None, description="Any result as good as this is a find. By default 0 for e_above_hull."
    )
    shortlist: int = Field(
        5, ge=0, le=100, description="With DFT, the potential first tries so many for each pick."
    )
    starter: bool = Field(True, description="Whether the shipped tables inform the picks.")
    sources: Annotated[tuple[NamedPath, ...], BeforeValidator(_several)] = Field(
        (), description="Tables of other results to learn from, each as FILE or FILE:COLUMN."
    )

    def goal(
        self,
        objectives: Sequence[tuple[str, float]],
        constraints: Sequence[tuple[str, Window]],
    ) -> Goal:
        if not 1 <= len(dict(objectives)) == len(objectives) <= 2:
            raise InputError("Name one objective, or two different ones.")
        if len(objectives) == 2 and (
            self.rule not in ("auto", "improvement") or self.threshold is not None
        ):
            raise InputError(
                "Two objectives are picked for their front, with no rule or threshold."
            )
        windows: dict[str, Window] = {}
        for name, (low, high) in constraints:
            before = windows.get(name, (low, high))
            windows[name] = max(low, before[0]), min(high, before[1])
            if windows[name][0] >= windows[name][1]:
                raise InputError(f"The constraints on {name} leave no room.")
        stability = (quantity(objectives[0][0]), objectives[0][1]) == ("e_above_hull", 1)
        threshold = 0.0 if self.threshold is None and stability else self.threshold
        automatic: Rule = "improvement" if threshold is None else "probability"
        return Goal(
            dict(objectives), windows, automatic if self.rule == "auto" else self.rule, threshold
        )


def goal_of(settings: Mapping[str, Any]) -> Goal:
    """From a campaign's settings as they are stored."""
    objectives = map(objective, texts(settings.get("objective", "e_form")))
    windows = map(constraint, settings.get("constraints", ()))
    return Picks.model_validate(settings.get("picks", {})).goal(
        [(quantity(name), sign) for name, sign in objectives],
        [(quantity(name), window) for name, window in windows],
    )
