"""What a stage of scale-down is given, and what it can do."""

from typing import Any, Protocol

from jobtide.pipeline.decisions import Decision, Mode
from jobtide.pipeline.node_commands import NodeCommand
from jobtide.pipeline.stage import Output
from jobtide.pipeline.store.store import Store


class NodeTurn:
    """One pass through scale-down's stages, when its timer has come."""

    def __init__(self, store: Store, mode: Mode, output: Output) -> None:
        self.store = store
        self.state = store.scale_down
        self.cluster = store.scale_down.cluster
        self.now = store.now
        self._mode: Mode = mode
        self._output = output

    def reached(self, time: float) -> bool:
        """Whether `time` has come. If not, the stages that act run again when it does."""
        if time <= self.now:
            return True
        if self.state.act_at is None or time < self.state.act_at:
            self.state.act_at = time
        return False

    def command_id(self) -> int:
        self.store.commands += 1
        return self.store.commands

    def send(self, command: NodeCommand) -> None:
        self._output.commands.append(command)

    def decide(self, type: str, node: str, policy: str, reason: str, message: str, **data: Any) -> str:
        """Announce a decision about a node, and return its id."""
        store = self.store
        store.decisions += 1
        data = {"node": node, "policy": policy, "reason": reason, "message": message, **data}
        id = f"{store.run}-{store.decisions}"
        self._output.decisions.append(Decision(id, store.decisions, self.now, self._mode, type, node, data))
        return id


class NodeStage(Protocol):
    def __call__(self, turn: NodeTurn, /) -> None: ...
