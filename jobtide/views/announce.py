"""Telling people of decisions and of changes in readiness, in the log and as Kubernetes Events."""

import asyncio
import logging
from functools import partial

from jobtide.connectors.kubernetes.recorder import EventRecorder
from jobtide.connectors.kubernetes.resources import KEDA_SCALED_JOBS, NODES, PODS, SCALED_JOBS
from jobtide.pipeline.commands import WriteStatus
from jobtide.pipeline.decisions import Decision
from jobtide.pipeline.events import Event
from jobtide.pipeline.events.cluster import ScaledJobChanged, ScaledJobDeleted
from jobtide.pipeline.events.nodes import NodeCommandEnded
from jobtide.pipeline.node_commands import EvictPods, WritePolicyStatus
from jobtide.pipeline.records.scaled_job import ScaledJobRecord
from jobtide.pipeline.stage import Output
from jobtide.pipeline.store.scale_down import ScaleDown
from jobtide.views.words import CUSTOM, DECISIONS

log = logging.getLogger("jobtide")
_REPEAT_S = 1800.0  # an Event expires after an hour


def _summarize(decision: Decision, lead: str) -> str:
    data = decision.data
    if decision.type == "command.failed" and "node" in data:
        lead = "Refused for node {node}"
    elif decision.type == "jobs.create" and decision.mode == "shadow":
        lead = "Would create {jobs}"
    count = len(data.get("jobs", ()))
    jobs = "1 Job" if count == 1 else f"{count} Jobs"
    return f"{lead.format(jobs=jobs, node=data.get('node'), type=decision.type)}: {data['message']}"


class Announcer:
    def __init__(self, recorder: EventRecorder | None) -> None:
        self._recorder = recorder
        self._loop = asyncio.get_running_loop()
        self._uids: dict[tuple[str, bool], str] = {}  # by `_key`
        self._records: dict[str, ScaledJobRecord] = {}
        self._readiness: dict[str, str] = {}  # the reason last announced, by UID

    def __call__(self, event: Event, output: Output) -> None:
        if isinstance(event, ScaledJobChanged):
            self._records[event.record.uid] = event.record
            self._uids[_key(event.record)] = event.record.uid
        elif isinstance(event, ScaledJobDeleted):
            if record := self._records.pop(event.uid, None):
                self._uids.pop(_key(record), None)
            self._readiness.pop(event.uid, None)
            if self._recorder:
                self._recorder.forget(event.uid)
        for decision in output.decisions:
            # A create leaves two turns of the loop from now, and needn't wait for its log line.
            self._loop.call_soon(self._loop.call_soon, self._announce, decision)
        for command in output.commands:
            if isinstance(command, WriteStatus):
                self._note_readiness(command)
            elif isinstance(command, WritePolicyStatus):
                self._note_policy(command)

    def _announce(self, decision: Decision) -> None:
        wording = DECISIONS.get(decision.type, CUSTOM)
        warning, text = wording.is_warning, _summarize(decision, wording.lead)
        fields = {"type": decision.type, "id": decision.id, "mode": decision.mode, **decision.data}
        del fields["message"]
        log.log(logging.WARNING if warning else logging.INFO, "%s", text, extra={"fields": fields})
        uid = self._uids.get((decision.subject, "group" in decision.data))
        if wording.event and uid:
            self._record(uid, warning, wording.event, text)

    def _note_readiness(self, command: WriteStatus) -> None:
        ready = command.status["conditions"][0]
        reason, message = ready["reason"], ready["message"]
        before = self._readiness.get(command.scaled_job)
        if before == reason:
            return
        self._readiness[command.scaled_job] = reason
        warning, text = reason != "Ready", message or "Watching its queues"
        fields = {"namespace": command.namespace, "scaledJob": command.name, "reason": reason}
        log.log(logging.WARNING if warning else logging.INFO, "%s", text, extra={"fields": fields})
        # Or each restart would write an Event for every ScaledJob.
        if warning or before or not _was_ready(self._records[command.scaled_job]):
            self._record(command.scaled_job, warning, reason, text)

    def _note_policy(self, command: WritePolicyStatus) -> None:
        for condition in command.status["conditions"]:
            key, reason = f"{command.subject}/{condition['type']}", condition["reason"]
            if self._readiness.get(key) != reason and condition["message"]:
                fields = {"policy": command.subject, "reason": reason}
                log.warning("%s", condition["message"], extra={"fields": fields})
            self._readiness[key] = reason

    def _record(self, uid: str, warning: bool, reason: str, text: str) -> None:
        record = self._records[uid]
        if self._recorder and record.keda != "shadow":
            owner = KEDA_SCALED_JOBS if record.keda else SCALED_JOBS
            self._recorder.record(
                record.namespace, record.name, uid, warning=warning, reason=reason, message=text, owner=owner
            )


def _was_ready(record: ScaledJobRecord) -> bool:
    return any(each.type == each.reason == "Ready" for each in record.saved.conditions)


def _key(record: ScaledJobRecord) -> tuple[str, bool]:
    """One of KEDA's may have the same name as one of ours."""
    return f"{record.namespace}/{record.name}", bool(record.keda)


class NodeEvents:
    """For scale-down: on a node for each step and while it is blocked, and on evicted pods."""

    def __init__(self, recorder: EventRecorder, state: ScaleDown) -> None:
        self._recorder, self._state = recorder, state
        self._evicting: dict[int, EvictPods] = {}  # in flight
        self._obstacles: dict[str, tuple[str, str]] = {}  # by node: the reason and the cause last told
        self._round, self._repeat_at = 0, 0.0

    def __call__(self, event: Event, output: Output) -> None:
        for decision in output.decisions:
            if decision.type in DECISIONS and "node" in decision.data:
                reason = (
                    "ScaleDownFailed" if decision.type == "command.failed" else DECISIONS[decision.type].event
                )
                self._on_node(decision.subject, reason, "{reason}: {message}".format_map(decision.data))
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
        record = partial(self._recorder.record, warning=False, reason="ScaleDownEvicted", message=text)
        for pod in eviction.pods[:count]:
            record(pod.namespace, pod.name, pod.uid, owner=PODS)
            self._recorder.forget(pod.uid)
