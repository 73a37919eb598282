"""Has a runner compute one property of a finished compound, and store it there."""

from collections.abc import Callable
from typing import Any

from perovflow.properties.base import Property
from perovflow.records import Calculation
from perovflow.workflows.runner import Runner
from perovflow.workflows.study import Study


def follow_property(
    runner: Runner,
    study: Study,
    wanted: Property,
    compound: Calculation,
    then: Callable[[Calculation], object] = id,
) -> None:
    """`then` gets the compound's record once it holds the value, or the cause against one."""

    def store(value: Any) -> None:
        (before,) = runner.database.get([compound.id])  # another property may have changed it
        after = wanted.stored(before, value, study)
        then(before if after == before else runner.record([after])[-1])

    assert wanted.recipe is not None
    # A value of other settings must not stand while the new one is being computed.
    if (stale := compound.derivations.get(wanted.name)) and stale.settings != wanted.settings(
        study
    ):
        (before,) = runner.database.get([compound.id])
        runner.record([wanted.withdrawn(before)])
    runner.follow(study, wanted.recipe(compound, study), store)
