"""An event-driven autoscaler for queue-fed Kubernetes Jobs.

What is exported here, for writing and testing stages, is the only public Python interface.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jobtide.errors import InputError
    from jobtide.pipeline.decisions import Decision
    from jobtide.pipeline.stage import Plan, Stage, Turn
    from jobtide.tools.replay.replayer import Difference, Replay, replay
    from jobtide.tools.simulator.scenario import Scenario
    from jobtide.tools.simulator.workers import WorkerModel

__all__ = [
    "Decision",
    "Difference",
    "InputError",
    "Plan",
    "Replay",
    "Scenario",
    "Stage",
    "Turn",
    "WorkerModel",
    "replay",
]

# Imported on first use, since every command imports this package.
_MODULES = {
    "InputError": "jobtide.errors",
    "Scenario": "jobtide.tools.simulator.scenario",
    "WorkerModel": "jobtide.tools.simulator.workers",
    "Decision": "jobtide.pipeline.decisions",
    **dict.fromkeys(("Difference", "Replay", "replay"), "jobtide.tools.replay.replayer"),
    **dict.fromkeys(("Plan", "Stage", "Turn"), "jobtide.pipeline.stage"),
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'jobtide' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
