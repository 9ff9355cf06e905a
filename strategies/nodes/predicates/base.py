"""What a predicate is."""

from collections.abc import Callable
from dataclasses import dataclass

from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.strategies.nodes.host import Host
from jobtide.strategies.nodes.model import Model

Check = Callable[[Host], bool]


@dataclass(frozen=True, slots=True)
class Predicate:
    name: str  # the scheduler plugin's
    # Does what is the same for every node, once. None where every node would pass.
    prepare: Callable[[Model, Pod], Check | None]
    # It looks only at the node and at `placement.fit_of(pod)`, and more pods never turn its no into a yes.
    lasting: bool = False
    fixed: bool = False  # lasting, and its yes lasts too: other pods play no part
    advise: Callable[[Pod], str] = lambda pod: ""


def nowhere(host: Host) -> bool:
    return False
