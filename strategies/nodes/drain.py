"""The drain, as a state machine. Its phase is written on the node before anything is done in it.

    open ─> waiting ─> settling ─> evicting ─> removing ─> released, or gone
      └──────────────────^  └────────────────────^

Every step starts from what the watch shows, so a new process carries on, or turns back, as the old one
would have. From any phase but the last the node is reopened as soon as its drain is blocked, unwanted or
the node needed. Nothing is evicted or removed but on a verdict from after the settle time that still
holds, straight after the API server has confirmed the node's pods, and with no new claim on the room.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from jobtide.pipeline.node_commands import DeleteNode, EvictPods, ReadPods, RemoveMachine, SpareMachine
from jobtide.pipeline.records.nodes.node import Drain, DrainPhase, Load, Marks, Node
from jobtide.pipeline.records.nodes.policy import Policy
from jobtide.pipeline.records.nodes.verdict import Verdict
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.stage import NodeTurn
from jobtide.pipeline.store.scale_down import Progress, Tending
from jobtide.strategies.nodes.candidates import LOADS
from jobtide.strategies.nodes.commands import abandon, is_free, mark, send, settle
from jobtide.strategies.nodes.cordons import Slots
from jobtide.strategies.nodes.recheck import holds, room_is_as_planned

STALL_S = 120.0  # with no eviction going through, or no sight of the cluster
_REMOVALS = {
    "HandOff": "it is empty, and labelled for whatever owns the machine",
    "DeleteNode": "it is empty; deleting the Node",
    "ClusterAPI": "it is empty; removing its Machine",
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
                tending.progress = Progress(cordoned_at=turn.now)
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
        if self.drain.phase == "released":
            self._watch_over_released(verdict)
        elif self.progress.machine == "removed":
            self._enter("released")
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
        if load != "jobs" and self.slots.take(policy, load):
            self._enter("settling", load=load)

    def settling(self, policy: Policy, verdict: Verdict, load: Load) -> None:
        self._enter("evicting" if load == "pods" else "removing", load=load)

    def evicting(self, policy: Policy, verdict: Verdict, load: Load) -> None:
        turn, progress = self.turn, self.progress
        if load == "empty":
            self._enter("removing", load=load)
        elif not verdict.moves:
            return  # the last of them are ending
        elif progress.evicting and (problem := self._why_stalled(verdict)):
            abandon(turn, self.tending, problem)
            self._reopen(problem)
        elif self._confirm(verdict):
            decision = ""
            if not progress.evicting:
                progress.evicting, progress.advanced_at = [move.uid for move in verdict.moves], turn.now
                decision = self._decide("node.drain", verdict.reason, verdict.message, verdict.evictions)
            send(
                turn,
                self.node,
                "evict",
                EvictPods(turn.command_id(), self.node.name, verdict.moves),
                decision,
            )

    def _why_stalled(self, verdict: Verdict) -> Problem | None:
        for move, title in zip(verdict.moves, verdict.evictions, strict=True):
            if move.uid not in self.progress.evicting:
                return Problem("PodArrived", f"pod {title} came during the drain; it may tolerate the cordon")
        if self.turn.now >= self.progress.advanced_at + STALL_S:
            return Problem("EvictionStalled", f"pod {verdict.evictions[0]} couldn't be evicted for 2 minutes")
        return None

    def removing(self, policy: Policy, verdict: Verdict, load: Load) -> None:
        if not self._confirm(verdict):
            return
        turn, node, progress, removal = self.turn, self.node, self.progress, self.drain.removal
        progress.announced = progress.announced or self._decide("node.remove", removal, _REMOVALS[removal])
        if removal == "HandOff":
            self._enter("released", decision=progress.announced)
        elif removal == "DeleteNode":
            deletion = DeleteNode(turn.command_id(), node.name, node.uid, node.version)
            send(turn, node, "delete", deletion, progress.announced)
        else:
            send(turn, node, "remove", RemoveMachine(turn.command_id(), node.name), progress.announced)

    def _watch_over_released(self, verdict: Verdict | None) -> None:
        """Its machine may be going down, so it is never reopened for room. But our label must not lie."""
        if not self.node.unschedulable:
            problem = Problem("Uncordoned", "somebody has uncordoned it")
            abandon(self.turn, self.tending, problem)
            self._reopen(problem)
        elif verdict and verdict.reason == "PodArrived" and self.drain.removal == "HandOff":
            self._reopen(Problem(verdict.reason, verdict.message))

    def _confirm(self, verdict: Verdict) -> bool:
        if not self.pods_confirmed:
            send(self.turn, self.node, "read", ReadPods(self.turn.command_id(), self.node.name))
        return self.pods_confirmed and room_is_as_planned(self.turn, verdict)

    def _enter(self, phase: DrainPhase, *, load: Load = "empty", decision: str = "") -> None:
        drain = replace(self.drain, phase=phase, since=self.turn.now, load=load)
        mark(self.turn, self.node, replace(self.node.marks, drain=drain), decision)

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
