"""Kubernetes Events for scale-down: on a node for each step and while it is blocked, and on evicted pods."""

from jobtide.connectors.kubernetes.recorder import EventRecorder
from jobtide.connectors.kubernetes.resources import NODES, PODS
from jobtide.pipeline.events import Event
from jobtide.pipeline.events.nodes import NodeCommandEnded
from jobtide.pipeline.node_commands import EvictPods
from jobtide.pipeline.stage import Output
from jobtide.pipeline.store.scale_down import ScaleDown

_STEPS = {
    "node.cordon": "ScaleDownCordoned",
    "node.drain": "ScaleDownEvicting",
    "node.remove": "ScaleDownRemoving",
    "node.reopen": "ScaleDownReopened",
    "command.failed": "ScaleDownFailed",
}
_REPEAT_S = 1800.0  # an Event expires after an hour


class NodeEvents:
    def __init__(self, recorder: EventRecorder, state: ScaleDown) -> None:
        self._recorder, self._state = recorder, state
        self._evicting: dict[int, EvictPods] = {}  # in flight
        self._obstacles: dict[str, tuple[str, str]] = {}  # by node: the reason and the cause last told
        self._round, self._repeat_at = 0, 0.0

    def __call__(self, event: Event, output: Output) -> None:
        for decision in output.decisions:
            if decision.type in _STEPS and "node" in decision.data:
                text = f"{decision.data['reason']}: {decision.data['message']}"
                self._on_node(decision.subject, _STEPS[decision.type], text)
        for command in output.commands:
            if isinstance(command, EvictPods):
                self._evicting[command.id] = command
        if isinstance(event, NodeCommandEnded) and (eviction := self._evicting.pop(event.command, None)):
            self._on_pods(eviction, event.evicted)
        if event.time >= self._repeat_at:
            self._obstacles, self._round, self._repeat_at = {}, 0, event.time + _REPEAT_S
        if self._state.found_in != self._round:
            self._round = self._state.found_in
            self._tell_obstacles()

    def _tell_obstacles(self) -> None:
        told, self._obstacles = self._obstacles, {}
        for name, verdict in self._state.findings.verdicts.items():
            if verdict.is_blocked:
                reason, cause = "ScaleDownBlocked", verdict.reason
            elif verdict.awaits and name in self._state.tending:
                reason, cause = "ScaleDownWaiting", verdict.awaits
            else:
                continue
            self._obstacles[name] = (reason, cause)
            if told.get(name) != (reason, cause):
                self._on_node(name, reason, f"{verdict.reason}: {verdict.message}")

    def _on_node(self, name: str, reason: str, text: str) -> None:
        if node := self._state.cluster.nodes.get(name):
            warning = reason == "ScaleDownFailed"
            self._recorder.record(
                "", name, node.uid, warning=warning, reason=reason, message=text, owner=NODES
            )

    def _on_pods(self, eviction: EvictPods, count: int) -> None:
        text = f"Evicted so that node {eviction.subject} can be given back"
        for pod in eviction.pods[:count]:
            self._recorder.record(
                pod.namespace,
                pod.name,
                pod.uid,
                warning=False,
                reason="ScaleDownEvicted",
                message=text,
                owner=PODS,
            )
            self._recorder.forget(pod.uid)
