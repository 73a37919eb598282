"""The calculations that a campaign is likely to make, before it has made any."""

from typing import Any

from perovflow.campaign.spaces.base import Space
from perovflow.errors import SchemeError
from perovflow.thermo.references import reference_start
from perovflow.workflows.costs import Work, once_each
from perovflow.workflows.study import Study

EXAMPLES = 300  # candidates that are looked at; by then few competing phases are new


def _elements(study: Study, symbols: set[str]) -> list[Work]:
    works = []
    for symbol in sorted(e for e in symbols if study.lacks_reference(e, [])):
        try:
            atoms = len(reference_start(symbol).geometry.symbols)
        except SchemeError:  # which the engine's own check will report
            continue
        works.append(Work(study.engine, "reference", atoms, name=symbol))
    return works


def expected_work(space: Space[Any], candidates: int, verified: bool = True) -> list[Work]:
    """For so many candidates, taken at random: with their elements, phases and properties."""
    campaign, study = space.campaign, space.for_estimates(space.study)
    members = space.examples(min(candidates, EXAMPLES))
    compounds = [space.compound(member) for member in members]
    works = [Work(study.engine, "candidate", atoms) for _, atoms in compounds]
    works += [work for each in campaign.properties for work in each.work(compounds, study)]
    scale = candidates / len(members)
    works = [w if w.name else w._replace(times=scale * w.times) for w in works]
    works += space.fixed_work(study) + _elements(study, {e for c, _ in compounds for e in c})
    if verified and (best := members[: campaign.verify.top]):
        verifier, symbols = (
            campaign.verifying_study(),
            {e for m in best for e in space.compound(m)[0]},
        )
        works += space.verification_work(best, verifier) + _elements(verifier, symbols)
    return once_each(works)
