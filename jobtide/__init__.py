"""An event-driven autoscaler for queue-fed Kubernetes Jobs.

What is exported here, for writing and testing stages and triggers, is the only public Python interface.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jobtide.connectors.hosts import Address as Address
    from jobtide.connectors.mailbox import Delivery as Delivery
    from jobtide.connectors.mailbox import Details as Details
    from jobtide.connectors.mailbox import Mailbox as Mailbox
    from jobtide.connectors.mailbox import Message as Message
    from jobtide.connectors.mailbox import message_key as message_key
    from jobtide.connectors.queues import Cause as Cause
    from jobtide.connectors.queues import Context as Context
    from jobtide.connectors.queues import Measurement as Measurement
    from jobtide.connectors.queues import Queue as Queue
    from jobtide.connectors.queues import TriggerType as TriggerType
    from jobtide.connectors.rates import Budget as Budget
    from jobtide.connectors.rates import Pace as Pace
    from jobtide.errors import InputError as InputError
    from jobtide.pipeline.decisions import Decision as Decision
    from jobtide.pipeline.events.queues import Level as Level
    from jobtide.pipeline.events.queues import Partitions as Partitions
    from jobtide.pipeline.records.problem import Problem as Problem
    from jobtide.pipeline.records.problem import ProblemError as ProblemError
    from jobtide.pipeline.specs.faults import Fault as Fault
    from jobtide.pipeline.specs.trigger import Evidence as Evidence
    from jobtide.pipeline.specs.trigger import Source as Source
    from jobtide.pipeline.stage import Plan as Plan
    from jobtide.pipeline.stage import Stage as Stage
    from jobtide.pipeline.stage import Turn as Turn
    from jobtide.tools.conformance import check_mailbox as check_mailbox
    from jobtide.tools.conformance import check_trigger as check_trigger
    from jobtide.tools.replay import Difference as Difference
    from jobtide.tools.replay import Replay as Replay
    from jobtide.tools.replay import replay as replay
    from jobtide.tools.simulator.scenario import Scenario as Scenario
    from jobtide.tools.simulator.workers import WorkerModel as WorkerModel

# Imported on first use, since every command imports this package.
_EXPORTS = {
    "jobtide.connectors.hosts": "Address",
    "jobtide.connectors.mailbox": "Delivery Details Mailbox Message message_key",
    "jobtide.connectors.queues": "Cause Context Measurement Queue TriggerType",
    "jobtide.connectors.rates": "Budget Pace",
    "jobtide.errors": "InputError",
    "jobtide.pipeline.decisions": "Decision",
    "jobtide.pipeline.events.queues": "Level Partitions",
    "jobtide.pipeline.records.problem": "Problem ProblemError",
    "jobtide.pipeline.specs.faults": "Fault",
    "jobtide.pipeline.specs.trigger": "Evidence Source",
    "jobtide.pipeline.stage": "Plan Stage Turn",
    "jobtide.tools.conformance": "check_mailbox check_trigger",
    "jobtide.tools.replay": "Difference Replay replay",
    "jobtide.tools.simulator.scenario": "Scenario",
    "jobtide.tools.simulator.workers": "WorkerModel",
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'jobtide' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
