"""The drain, as a state machine. Its phase is written on the node before anything is done in it.

    open ─> waiting ─> settling ─> evicting ─> removing ─> released, or gone
      └──────────────────^  └────────────────────^  └─> asking ─^

Every step starts from what the watch shows, so a new process carries on, or turns back, as the old one
would have. Up to `removing`, the node is reopened as soon as its drain is blocked, unwanted or
the node needed. Nothing is evicted or removed but on a verdict from after the settle time that still
holds, straight after the API server has confirmed the node's pods, and with no new claim on the room.
The first eviction also waits for a rehearsal of the whole drain.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from jobtide.pipeline.node_commands import (
    CallWebhook,
    DeleteNode,
    EvictPods,
    ReadPods,
    RehearseDrain,
    RemoveMachine,
    SpareMachine,
)
from jobtide.pipeline.records.nodes.node import STUCK_S, Drain, DrainPhase, Load, Marks, Node
from jobtide.pipeline.records.nodes.policy import Policy, Verdict
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.stage import NodeTurn
from jobtide.pipeline.store.scale_down import Progress, Tending
from jobtide.strategies.nodes.candidates import LOADS
from jobtide.strategies.nodes.commands import abandon, is_free, mark, send, settle
from jobtide.strategies.nodes.cordons import Slots, holds, room_is_as_planned

STALL_S = 120.0  # with no pod being evicted or ending, or no sight of the cluster
_STARTING_S = 900.0  # the same, while a replacement is on a node and not yet ready
_REMOVALS = {
    "HandOff": "it is empty, and labelled for whatever owns the machine",
    "DeleteNode": "it is empty; deleting the Node",
    "ClusterAPI": "it is empty; removing its Machine",
    "Webhook": "it is empty; asking the webhook to end its machine",
}


def advance_drains(turn: NodeTurn) -> None:
    state = turn.state
    for name, tending in state.tending.items():
        settle(turn, turn.cluster.nodes[name], tending)
    slots = Slots(state, turn.now)
    for name, tending in list(state.tending.items()):
        node = turn.cluster.nodes[name]
        drain = node.marks.drain
        if drain is None and tending.progress:
            tending.progress = None
            state.stir(name, turn.now)
        if not is_free(turn, name) or turn.store.stopping:
            continue
        if drain is None:
            if node.marks == Marks() and turn.reached(tending.rests_until):
                del state.tending[name]
        elif not node.leaving or (node.leaving_until is not None and turn.reached(node.leaving_until)):
            # Any sooner, we might lift a cordon that another now relies on.
            if tending.progress is None:
                tending.progress = Progress(turn.now, resumed=drain.phase == "evicting")
            _Step(turn, node, drain, tending, tending.progress, slots).take()


class _Step:
    def __init__(
        self, turn: NodeTurn, node: Node, drain: Drain, tending: Tending, progress: Progress, slots: Slots
    ) -> None:
        self.turn, self.node, self.drain = turn, node, drain
        self.tending, self.progress, self.slots = tending, progress, slots
        # A read counts for the step that follows it, and no later.
        self.pods_confirmed, progress.pods_confirmed = progress.pods_confirmed, False

    def take(self) -> None:
        state, name = self.turn.state, self.node.name
        policy, verdict = state.cluster.policies.get(self.drain.policy), state.findings.verdicts.get(name)
        self.turn.reached(self.drain.since + STUCK_S.get(self.drain.phase, 0.0))  # to hand its slot on
        if self.progress.machine == "removed" and self.drain.phase != "released":
            self._enter("released")
        elif self.drain.is_over:
            self._watch_over(policy, verdict)
        elif problem := self._why_turn_back(policy, verdict):
            self._reopen(problem)
        elif (
            policy and self._has_settled(policy) and verdict and verdict.load and holds(state, name, verdict)
        ):
            _PHASES[self.drain.phase](self, policy, verdict, verdict.load)

    def _why_turn_back(self, policy: Policy | None, verdict: Verdict | None) -> Problem | None:
        turn, state, drain = self.turn, self.turn.state, self.drain
        if not self.node.unschedulable:
            abandon(turn, self.tending, Problem("Uncordoned", "somebody has uncordoned it"))
        if self.progress.abandoned:
            return self.progress.abandoned
        if policy is None:
            return Problem("NoPolicy", f"policy {drain.policy} is gone")
        if state.blind and turn.reached(state.blind_since + STALL_S):
            return Problem("Blind", state.blind)
        if verdict is None or verdict.reason == "NotExamined":
            return None
        if verdict.load is None:
            return Problem(verdict.reason, verdict.message)
        if verdict.policy != drain.policy or policy.removal != drain.removal:
            return Problem("PolicyChanged", "its drain began under other rules")
        if LOADS.index(verdict.load) > LOADS.index(drain.load):
            pods = [*verdict.jobs, *verdict.evictions, "that is ending"]
            return Problem("PodArrived", f"pod {pods[0]} came after the cordon")
        return None

    def _has_settled(self, policy: Policy) -> bool:
        progress = self.progress
        if not progress.settled and self.turn.reached(progress.cordoned_at + policy.settle_s):
            progress.settled = True
            self.turn.state.stir(self.node.name, self.turn.now)
        return progress.settled

    def waiting(self, policy: Policy, verdict: Verdict, load: Load) -> None:
        if self._is_rehearsed(verdict) and load != "jobs" and self.slots.take(policy, load):
            self.progress.rehearsed = False  # that may be hours old
            self._enter("settling", load=load)

    def settling(self, policy: Policy, verdict: Verdict, load: Load) -> None:
        if load == "pods":
            self._enter("evicting", load=load)
        # Any other removal of an empty node is its own rehearsal, since its refusal reopens the node.
        elif self.drain.removal != "Webhook" or self._is_rehearsed(verdict):
            self._enter("removing", load=load)

    def evicting(self, policy: Policy, verdict: Verdict, load: Load) -> None:
        turn, node, progress = self.turn, self.node, self.progress
        if load == "empty":
            self._enter("removing", load=load)
        elif problem := self._why_stalled(verdict):
            self._give_up(problem)
        elif verdict.moves and (progress.resumed or self._is_rehearsed(verdict)) and self._confirm(verdict):
            decision = ""
            if not progress.evicting:
                progress.evicting = [move.uid for move in verdict.moves]
                decision = self._decide("node.drain", verdict.reason, verdict.message, verdict.evictions)
            send(turn, node, "evict", EvictPods(turn.command_id(), node.name, verdict.moves), decision)

    def _why_stalled(self, verdict: Verdict) -> Problem | None:
        progress, now, bound = self.progress, self.turn.now, self.turn.cluster.bound
        for move, title in zip(verdict.moves, verdict.evictions, strict=True):
            if progress.evicting and move.uid not in progress.evicting:
                return Problem("PodArrived", f"pod {title} came during the drain")
        pods = bound.get(self.node.name, {})
        is_ending = any(pod.gone_by and now < pod.gone_by for pod in pods.values())
        if is_ending or progress.was_ending or not progress.advanced_at:
            progress.advanced_at, progress.was_ending = now, is_ending
        idle_s = now - progress.advanced_at
        if idle_s < STALL_S or not verdict.moves:
            return None
        held = pods[verdict.moves[0].uid]
        if idle_s < _STARTING_S and any(
            pod.health != "ready" and (pod.namespace, pod.owner_name) == (held.namespace, held.owner_name)
            for others in bound.values()
            if others is not pods
            for pod in others.values()
        ):
            return None
        message = f"pod {held.title} couldn't be evicted for {idle_s // 60:.0f} minutes"
        return Problem("EvictionStalled", f"{message}: {progress.obstacle}" if progress.obstacle else message)

    def removing(self, policy: Policy, verdict: Verdict, load: Load) -> None:
        turn, node, progress, removal = self.turn, self.node, self.progress, self.drain.removal
        if verdict.awaits or not self._confirm(verdict):
            return
        progress.announced = progress.announced or self._decide("node.remove", removal, _REMOVALS[removal])
        if removal == "DeleteNode":
            deletion = DeleteNode(turn.command_id(), node.name, node.uid, node.version)
            send(turn, node, "delete", deletion, progress.announced)
        elif removal == "ClusterAPI":
            send(turn, node, "remove", RemoveMachine(turn.command_id(), node.name), progress.announced)
        else:
            self._enter("released" if removal == "HandOff" else "asking", decision=progress.announced)

    def _watch_over(self, policy: Policy | None, verdict: Verdict | None) -> None:
        """Its machine may be going down, so it takes more to reopen it now."""
        turn, node, drain = self.turn, self.node, self.drain
        is_current = verdict is not None and holds(turn.state, node.name, verdict)
        if not node.unschedulable:
            self._give_up(Problem("Uncordoned", "somebody has uncordoned it"))
        elif verdict and verdict.reason in ("PodArrived", "Uncollected") and drain.is_on_offer:
            self._reopen(Problem(verdict.reason, verdict.message))
        elif drain.phase == "released":
            return
        elif policy is None or not (policy.problem or policy.removal == "Webhook"):
            self._reopen(Problem("PolicyChanged", "no policy has its webhook any more"))
        elif is_current and turn.reached(self.progress.call_at) and self._are_pods_confirmed():
            call = CallWebhook(turn.command_id(), node.name, node.uid, node.provider_id, drain)
            send(turn, node, "call", call)

    def _is_rehearsed(self, verdict: Verdict) -> bool:
        if not self.progress.rehearsed:
            rehearsal = RehearseDrain(self.turn.command_id(), self.node.name, self.drain, verdict.moves)
            send(self.turn, self.node, "rehearse", rehearsal)
        return self.progress.rehearsed

    def _are_pods_confirmed(self) -> bool:
        if not self.pods_confirmed:
            send(self.turn, self.node, "read", ReadPods(self.turn.command_id(), self.node.name))
        return self.pods_confirmed

    def _confirm(self, verdict: Verdict) -> bool:
        return self._are_pods_confirmed() and room_is_as_planned(self.turn, verdict)

    def _enter(self, phase: DrainPhase, *, load: Load = "empty", decision: str = "") -> None:
        drain = replace(self.drain, phase=phase, since=self.turn.now, load=load)
        mark(self.turn, self.node, replace(self.node.marks, drain=drain), decision)

    def _give_up(self, problem: Problem) -> None:
        abandon(self.turn, self.tending, problem)
        self._reopen(problem)

    def _reopen(self, problem: Problem) -> None:
        turn, node, drain = self.turn, self.node, self.drain
        self.progress.abandoned = problem
        turn.state.unneeded_since.pop(node.name, None)
        if (drain.phase, drain.removal) == ("removing", "ClusterAPI") and not self.progress.machine:
            # An earlier attempt, ours or a predecessor's, may have got anywhere.
            send(turn, node, "spare", SpareMachine(turn.command_id(), node.name))
        else:
            decision = self._decide("node.reopen", problem.reason, problem.message)
            mark(turn, node, replace(node.marks, drain=None), decision)

    def _decide(self, type: str, reason: str, message: str, pods: Sequence[str] = ()) -> str:
        return self.turn.decide(type, self.node.name, self.drain.policy, reason, message, pods=list(pods))


_PHASES: dict[DrainPhase, Callable[[_Step, Policy, Verdict, Load], None]] = {
    "waiting": _Step.waiting,
    "settling": _Step.settling,
    "evicting": _Step.evicting,
    "removing": _Step.removing,
}
