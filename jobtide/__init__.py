"""An event-driven autoscaler for queue-fed Kubernetes Jobs.

What is exported here, for writing and testing stages, is the only public Python interface.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jobtide.errors import InputError
    from jobtide.recording.replayer import Difference, Replay, replay
    from jobtide.simulator.scenario import Scenario
    from jobtide.simulator.workers import WorkerModel
    from pipeline.decisions import Decision
    from pipeline.stage import Plan, Stage, Turn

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
    "Scenario": "jobtide.simulator.scenario",
    "WorkerModel": "jobtide.simulator.workers",
    "Decision": "pipeline.decisions",
    **dict.fromkeys(("Difference", "Replay", "replay"), "jobtide.recording.replayer"),
    **dict.fromkeys(("Plan", "Stage", "Turn"), "pipeline.stage"),
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'jobtide' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
