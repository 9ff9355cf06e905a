"""An event-driven autoscaler for queue-fed Kubernetes Jobs.

What is exported here, for writing and testing stages and triggers, is the only public Python interface.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jobtide.connectors.hosts import Address
    from jobtide.connectors.mailbox import Delivery, Details, Mailbox, Message, message_key
    from jobtide.connectors.queues import Cause, Context, Measurement, Queue, TriggerType
    from jobtide.connectors.rates import Budget, Pace
    from jobtide.errors import InputError
    from jobtide.pipeline.decisions import Decision
    from jobtide.pipeline.events.queues import Level, Partitions
    from jobtide.pipeline.records.problem import Problem, ProblemError
    from jobtide.pipeline.specs.faults import Fault
    from jobtide.pipeline.specs.trigger import Evidence, Source
    from jobtide.pipeline.stage import Plan, Stage, Turn
    from jobtide.tools.conformance import check_mailbox, check_trigger
    from jobtide.tools.replay.replayer import Difference, Replay, replay
    from jobtide.tools.simulator.scenario import Scenario
    from jobtide.tools.simulator.workers import WorkerModel

__all__ = [
    "Address",
    "Budget",
    "Cause",
    "Context",
    "Decision",
    "Delivery",
    "Details",
    "Difference",
    "Evidence",
    "Fault",
    "InputError",
    "Level",
    "Mailbox",
    "Measurement",
    "Message",
    "Pace",
    "Partitions",
    "Plan",
    "Problem",
    "ProblemError",
    "Queue",
    "Replay",
    "Scenario",
    "Source",
    "Stage",
    "TriggerType",
    "Turn",
    "WorkerModel",
    "check_mailbox",
    "check_trigger",
    "message_key",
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
    **dict.fromkeys(("Cause", "Context", "Measurement", "Queue", "TriggerType"), "jobtide.connectors.queues"),
    "Address": "jobtide.connectors.hosts",
    **dict.fromkeys(("Budget", "Pace"), "jobtide.connectors.rates"),
    **dict.fromkeys(
        ("Delivery", "Details", "Mailbox", "Message", "message_key"), "jobtide.connectors.mailbox"
    ),
    **dict.fromkeys(("Level", "Partitions"), "jobtide.pipeline.events.queues"),
    **dict.fromkeys(("Problem", "ProblemError"), "jobtide.pipeline.records.problem"),
    "Fault": "jobtide.pipeline.specs.faults",
    **dict.fromkeys(("Evidence", "Source"), "jobtide.pipeline.specs.trigger"),
    **dict.fromkeys(("check_mailbox", "check_trigger"), "jobtide.tools.conformance"),
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'jobtide' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
