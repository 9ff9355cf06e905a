"""Acting on a round's findings, while they hold: cordons for nodes that are due, marks for booked ones."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from jobtide.pipeline.records.nodes.node import KEEP_ANNOTATIONS, STUCK_S, Drain, DrainPhase, Load, Marks
from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.pipeline.records.nodes.policy import Policy, Verdict
from jobtide.pipeline.stage import NodeTurn
from jobtide.pipeline.store.job import Phase
from jobtide.pipeline.store.scale_down import ScaleDown
from jobtide.strategies.nodes.bookings import BOOKING_S
from jobtide.strategies.nodes.commands import is_free, mark
from jobtide.strategies.nodes.model import wanting_room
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
            phase: DrainPhase = "waiting" if verdict.load == "jobs" else "settling"
            was_open = not node.unschedulable
            drain = Drain(policy.name, phase, turn.now, verdict.load, policy.removal, cordoned=was_open)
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


def holds(state: ScaleDown, name: str, verdict: Verdict) -> bool:
    """Whether a verdict, reached on a frozen view, still holds.

    Neither the rules nor the node have changed since, and its pods' destinations still have room.
    Whatever makes this false has also asked for a round.
    """
    if state.blind or state.found_in < max(state.trusted_from, state.stirred.get(name, 0)):
        return False
    pods = state.cluster.bound.get(name, {})
    moves = [move for move in verdict.moves if move.to and move.to in state.stirred]
    for move in moves:
        pod, needs = pods[move.uid], pods[move.uid].needs
        if pod.storage or needs.ports or needs.affinity or needs.anti_affinity or needs.spread:
            return False
    stirred = dict.fromkeys(move.to for move in moves)
    for destination in stirred:
        if any(pod.needs.anti_affinity for pod in state.cluster.bound.get(destination, {}).values()):
            return False
    return all(_has_room(state, destination, name) for destination in stirred)


def _has_room(state: ScaleDown, destination: str, source: str) -> bool:
    """For what is on it now, and for what this drain and the others would put there."""
    cluster, verdicts = state.cluster, state.findings.verdicts
    pods = list(cluster.bound.get(destination, {}).values())
    for name in {source: None} | dict.fromkeys(state.tending):
        here = cluster.bound.get(name, {})
        moves = verdicts[name].moves if name in verdicts else ()
        pods += [here[move.uid] for move in moves if move.to == destination and move.uid in here]
    requested: Counter[str] = Counter()
    for pod in pods:
        requested.update({} if pod.idle else dict(pod.needs.requests))
    node = cluster.nodes.get(destination)
    return node is not None and all(
        amount <= node.allocatable.get(name, 0) for name, amount in requested.items()
    )


def podless_jobs(turn: NodeTurn) -> dict[str, dict[str, int]]:
    """How many pods are on their way, by ScaledJob and then Job.

    A suspended Job has none on its way: Kueue may hold it for days, and books its own room when it admits it.
    """
    found = {}
    for scaled_job in turn.store.scaled_jobs.values():
        podless, record = scaled_job.by_phase[Phase.PODLESS], scaled_job.record
        if podless and record and not record.keda:
            key = f"{record.namespace}/{record.name}"
            if template := turn.cluster.facts.job_templates.get(key):
                jobs = (scaled_job.jobs[name] for name in podless)
                found[key] = {
                    job.name: len(job.workers) or template.pods  # under `fit` it may have fewer
                    for job in jobs
                    if not (job.record and (job.record.suspended or job.record.managed_elsewhere))
                }
    return found


def room_is_as_planned(turn: NodeTurn, verdict: Verdict) -> bool:
    """For a step that can't be undone."""
    state = turn.state
    hints = state.findings.hints
    holding = [node for node in hints.values() if node]
    destinations = (*holding, *(move.to for move in verdict.moves))
    is_as_planned = (
        all(uid in hints for uid in wanting_room(turn.cluster, podless_jobs(turn)))
        # A pod that has taken a placeholder's room sends it to look for other room.
        and not any(node in state.stirred for node in holding)
        # A round counts on the drains that it calls off, but one may be past recall.
        and not any(node in state.tending and state.drain_of(node) for node in destinations)
    )
    if not is_as_planned:
        state.want_round(turn.now)
    return is_as_planned
