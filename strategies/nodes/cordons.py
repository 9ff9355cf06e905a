"""Acting on a round's findings: cordons for nodes whose time has come, and marks for booked ones."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from jobtide.pipeline.records.nodes.node import KEEP_ANNOTATIONS, STUCK_S, Drain, Load, Marks
from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.pipeline.records.nodes.policy import Policy
from jobtide.pipeline.stage import NodeTurn
from jobtide.pipeline.store.scale_down import ScaleDown
from jobtide.strategies.nodes.bookings import BOOKING_S
from jobtide.strategies.nodes.commands import is_free, mark
from jobtide.strategies.nodes.recheck import holds
from jobtide.strategies.nodes.topology import CORDON, tolerates


def start_drains(turn: NodeTurn) -> None:
    state = turn.state
    # A round under way takes every open node for a destination.
    if state.planning or state.found_in < state.trusted_from or turn.store.stopping:
        return
    slots = Slots(state, turn.now)
    for name, since in list(state.unneeded_since.items()):
        node, verdict = turn.cluster.nodes.get(name), state.findings.verdicts[name]
        if node is None or verdict.load is None or state.drain_of(name):
            continue
        policy = turn.cluster.policies[verdict.policy]
        added_at = min(state.findings.pools[policy.name].added_at, turn.now)
        due_at = max(since + policy.unneeded_s, added_at + policy.delay_after_add_s)
        if not (turn.reached(due_at) and is_free(turn, name) and holds(state, name, verdict)):
            continue
        if slots.take(policy, verdict.load):
            pods = [*verdict.jobs, *verdict.evictions]
            decision = turn.decide(
                "node.cordon", name, policy.name, verdict.reason, verdict.message, pods=pods
            )
            drain = Drain(
                policy.name,
                "waiting" if verdict.load == "jobs" else "settling",
                turn.now,
                verdict.load,
                policy.removal,
                cordoned=not node.unschedulable,
            )
            mark(turn, node, Marks(drain), decision)


def mark_bookings(turn: NodeTurn) -> None:
    """Other autoscalers know nothing of our placeholders, so they are told in their own words."""
    state = turn.state
    if turn.store.stopping or (turn.cluster.policies and not state.found_in):
        return
    booked = state.findings.booked if turn.cluster.policies else {}
    if booked and state.blind and turn.reached(state.blind_since + BOOKING_S):
        booked = {}  # no round runs, but every booking that the last one saw is over
    for name in booked | dict.fromkeys(state.tending):
        node = turn.cluster.nodes.get(name)
        if node and (name in booked) != (node.marks.booked is not None) and is_free(turn, name):
            ours = tuple(key for key in KEEP_ANNOTATIONS if key not in node.keep_annotations)
            mark(turn, node, replace(node.marks, booked=ours if name in booked else None))


class Slots:
    """A node takes none while it waits for Jobs, is somebody else's to remove, or is stuck when empty."""

    def __init__(self, state: ScaleDown, now: float) -> None:
        self._removals: Counter[str] = Counter()
        self._drains: Counter[str] = Counter()
        for name in state.tending:
            drain, node = state.drain_of(name), state.cluster.nodes[name]
            if drain is None or drain.phase in ("waiting", "released") or node.is_leaving(now):
                continue
            if drain.phase not in STUCK_S or now < drain.since + STUCK_S[drain.phase]:
                self._count(drain.policy, drain.load)

    def take(self, policy: Policy, load: Load) -> bool:
        if load == "jobs":
            return True
        if self._removals[policy.name] >= policy.removals_max:
            return False
        if load == "pods" and self._drains[policy.name] >= policy.drains_max:
            return False
        self._count(policy.name, load)
        return True

    def _count(self, policy: str, load: Load) -> None:
        self._removals[policy] += 1
        self._drains[policy] += load == "pods"


def name_awaited_jobs(turn: NodeTurn) -> None:
    """Tells ScaledJobs which of their Jobs a node waits for, so that they can move the idle ones."""
    state, store = turn.state, turn.store
    before, state.awaited_jobs = state.awaited_jobs, {}
    for pod in _movable_pods(state):
        for uid, each in store.scaled_jobs.items():
            if pod.owner_name in each.jobs and each.record and each.record.namespace == pod.namespace:
                state.awaited_jobs.setdefault(uid, {})[pod.owner_name] = pod.node
    for uid in state.awaited_jobs:
        if uid not in before:
            store.wake(uid, turn.now)


def _movable_pods(state: ScaleDown) -> Iterator[Pod]:
    """The last round has found them other room, and their node's removal has been rehearsed."""
    for name, tending in () if state.blind else state.tending.items():
        progress, verdict = tending.progress, state.findings.verdicts.get(name)
        if progress and progress.rehearsed and not progress.abandoned and verdict and verdict.jobs:
            for pod in state.cluster.bound.get(name, {}).values():
                must_stay = pod.protection.mark or tolerates(pod.needs.tolerations, CORDON)
                if pod.title in verdict.jobs and not must_stay:
                    yield pod
