"""The executors that settings can name."""

from typing import Annotated

from pydantic import BeforeValidator

from perovflow.execution.local import Local
from perovflow.settings import tagged

AnyExecutor = Annotated[Local, BeforeValidator(tagged("type", "local"))]
