"""The executors that settings can name."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from perovflow.execution.cluster.kinds import Cluster, Scheduler
from perovflow.execution.local import Local
from perovflow.settings import tagged

AnyExecutor = Annotated[
    Local | Scheduler | Cluster,
    Field(discriminator="type"),
    BeforeValidator(tagged("type", "local", "slurm", "pbs", "fireworks")),
]
