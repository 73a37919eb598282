"""High-throughput DFT with active learning, for doped perovskite oxides.

Names are imported when first used, so that `import perovflow` and `--help` are quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from perovflow.campaign.driver import run as run
    from perovflow.campaign.importing import import_runs as import_runs
    from perovflow.campaign.inputs import inputs as inputs
    from perovflow.campaign.lpad import lpad as lpad
    from perovflow.campaign.moving import copy as copy
    from perovflow.campaign.plan import check as check
    from perovflow.campaign.provenance import show as show
    from perovflow.campaign.relax import relax as relax
    from perovflow.campaign.repair import cancel as cancel
    from perovflow.campaign.repair import retry as retry
    from perovflow.campaign.results import export as export
    from perovflow.campaign.results import status as status
    from perovflow.campaign.template import init as init
    from perovflow.engines.calculators import CalculatorSource as CalculatorSource
    from perovflow.engines.calculators import register_calculator as register_calculator
    from perovflow.errors import InputError as InputError
    from perovflow.errors import PerovflowError as PerovflowError

_HOMES = {
    "CalculatorSource": "engines.calculators",
    "InputError": "errors",
    "PerovflowError": "errors",
    "cancel": "campaign.repair",
    "check": "campaign.plan",
    "copy": "campaign.moving",
    "export": "campaign.results",
    "import_runs": "campaign.importing",
    "init": "campaign.template",
    "inputs": "campaign.inputs",
    "lpad": "campaign.lpad",
    "register_calculator": "engines.calculators",
    "relax": "campaign.relax",
    "retry": "campaign.repair",
    "run": "campaign.driver",
    "show": "campaign.provenance",
    "status": "campaign.results",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'perovflow' has no attribute '{name}'")
    return getattr(import_module(f"perovflow.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
