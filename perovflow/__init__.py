"""High-throughput DFT with active learning, for doped perovskite oxides.

Names are imported when first used, so that `import perovflow` and `--help` are quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from perovflow.commands.compute import compute as compute
    from perovflow.commands.copy import copy as copy
    from perovflow.commands.descriptors import descriptors as descriptors
    from perovflow.commands.entries import entries as entries
    from perovflow.commands.export import export as export
    from perovflow.commands.ground_state import ground_state as ground_state
    from perovflow.commands.hull import hull as hull
    from perovflow.commands.importing import import_runs as import_runs
    from perovflow.commands.init import init as init
    from perovflow.commands.inputs import inputs as inputs
    from perovflow.commands.lpad import lpad as lpad
    from perovflow.commands.orderings import orderings as orderings
    from perovflow.commands.relax import relax as relax
    from perovflow.commands.repair import cancel as cancel
    from perovflow.commands.repair import retry as retry
    from perovflow.commands.replaying import replay as replay
    from perovflow.commands.report import report as report
    from perovflow.commands.running import check as check
    from perovflow.commands.running import run as run
    from perovflow.commands.running import verify as verify
    from perovflow.commands.screening import screen as screen
    from perovflow.commands.show import show as show
    from perovflow.commands.status import status as status
    from perovflow.commands.suggest import suggest as suggest
    from perovflow.commands.training import predict as predict
    from perovflow.commands.training import train as train
    from perovflow.commands.vacancy import vacancy as vacancy
    from perovflow.engines.calculators import CalculatorSource as CalculatorSource
    from perovflow.engines.calculators import register_calculator as register_calculator
    from perovflow.errors import InputError as InputError
    from perovflow.errors import PerovflowError as PerovflowError
    from perovflow.learning.registered import register_surrogate as register_surrogate
    from perovflow.makers import GroundStateMaker as GroundStateMaker
    from perovflow.makers import PropertyMaker as PropertyMaker
    from perovflow.makers import RelaxMaker as RelaxMaker
    from perovflow.makers import VacancyMaker as VacancyMaker
    from perovflow.makers import VerificationMaker as VerificationMaker
    from perovflow.papers.ablation import ablation as ablation
    from perovflow.papers.comparison import compare as compare
    from perovflow.papers.diagnosis import diagnose as diagnose
    from perovflow.papers.families import families as families
    from perovflow.papers.scans import scan as scan
    from perovflow.properties.base import Property as Property
    from perovflow.properties.registry import register_property as register_property
    from perovflow.workflows.recipes import NoResult as NoResult

_HOMES = {
    "CalculatorSource": "engines.calculators",
    "GroundStateMaker": "makers",
    "InputError": "errors",
    "NoResult": "workflows.recipes",
    "PerovflowError": "errors",
    "Property": "properties.base",
    "PropertyMaker": "makers",
    "RelaxMaker": "makers",
    "VacancyMaker": "makers",
    "VerificationMaker": "makers",
    "ablation": "papers.ablation",
    "cancel": "commands.repair",
    "check": "commands.running",
    "compare": "papers.comparison",
    "compute": "commands.compute",
    "copy": "commands.copy",
    "descriptors": "commands.descriptors",
    "diagnose": "papers.diagnosis",
    "entries": "commands.entries",
    "export": "commands.export",
    "families": "papers.families",
    "ground_state": "commands.ground_state",
    "hull": "commands.hull",
    "import_runs": "commands.importing",
    "init": "commands.init",
    "inputs": "commands.inputs",
    "lpad": "commands.lpad",
    "orderings": "commands.orderings",
    "predict": "commands.training",
    "register_calculator": "engines.calculators",
    "register_property": "properties.registry",
    "register_surrogate": "learning.registered",
    "relax": "commands.relax",
    "replay": "commands.replaying",
    "report": "commands.report",
    "retry": "commands.repair",
    "run": "commands.running",
    "scan": "papers.scans",
    "screen": "commands.screening",
    "show": "commands.show",
    "status": "commands.status",
    "suggest": "commands.suggest",
    "train": "commands.training",
    "vacancy": "commands.vacancy",
    "verify": "commands.running",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'perovflow' has no attribute '{name}'")
    return getattr(import_module(f"perovflow.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
