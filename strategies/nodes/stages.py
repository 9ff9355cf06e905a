"""The stages: rounds, and acting on what they find.

There is at most one round a second, on a frozen view, in slices that leave the event loop to the Jobs.
"""

from collections import Counter

from jobtide.pipeline.records.nodes.policy import Findings, Policy
from jobtide.pipeline.stage import NodeStage, NodeTurn
from jobtide.strategies.nodes.cordons import mark_bookings, name_awaited_jobs, podless_jobs, start_drains
from jobtide.strategies.nodes.drain import advance_drains
from jobtide.strategies.nodes.model import Situation, Work
from jobtide.strategies.nodes.planner import Planner
from jobtide.strategies.nodes.status import report_policies

ROUND_INTERVAL_S = 1.0
SLICE_WORK = 500  # about half a millisecond
SLICE_INTERVAL_S = 0.002
_PODLESS_LOOK_S = 2.0
_BATCH_MIN_S = 1.0


class Rounds:
    """The one stage with state of its own: the round under way. While there is one, the store says so."""

    def __init__(self) -> None:
        self._work: Work[Findings] | None = None

    def __call__(self, turn: NodeTurn) -> None:
        state = turn.state
        if state.round_at is None or turn.now < state.round_at:
            return
        state.round_at = None
        if self._work is None or not state.planning:
            state.planning = False
            if state.blind or turn.store.stopping:
                return
            state.rounds += 1
            state.planning, state.round_wanted, state.round_started_at = True, False, turn.now
            self._work = Planner(_freeze(turn)).run()
        try:
            done = 0
            while done < SLICE_WORK:
                done += next(self._work)
        except StopIteration as end:
            self._work = None
            _conclude(turn, end.value)
        else:
            state.round_at = turn.now + SLICE_INTERVAL_S


def follow_podless_jobs(turn: NodeTurn) -> None:
    """Such a Job may end, or be suspended, and no watch of scale-down's would tell."""
    state = turn.state
    if any(state.podless_jobs.values()) and not state.blind:
        if podless_jobs(turn) == state.podless_jobs:
            turn.reached(turn.now + _PODLESS_LOOK_S)
        else:
            state.want_round(turn.now)


def _freeze(turn: NodeTurn) -> Situation:
    state, cluster = turn.state, turn.cluster
    state.podless_jobs = podless_jobs(turn)
    situation = Situation(
        cluster.view(),
        turn.now,
        unneeded_since=dict(state.unneeded_since),
        limits=_limits(turn),
        hints=state.findings.hints,
        podless_jobs=state.podless_jobs,
    )
    for name, tending in state.tending.items():
        if situation.before(tending.rests_until):
            situation.resting[name] = tending.failure
        if drain := state.drain_of(name):
            situation.drains[name], progress = drain, tending.progress
            if drain.phase == "evicting" and (progress is None or progress.resumed or progress.evicting):
                situation.evicting[name] = None
    return situation


def _unneeded_counts(turn: NodeTurn) -> Counter[str]:
    verdicts = turn.state.findings.verdicts
    return Counter(verdicts[name].policy for name in turn.state.findings.unneeded)


def _limits(turn: NodeTurn) -> dict[str, int]:
    counts = _unneeded_counts(turn)
    return {name: unneeded_limit(policy, counts[name]) for name, policy in turn.cluster.policies.items()}


def _conclude(turn: NodeTurn, findings: Findings) -> None:
    state, limits = turn.state, _limits(turn)
    earlier, since = state.findings.verdicts, {}
    for name in findings.unneeded:
        filled = name in earlier and (earlier[name].load, findings.verdicts[name].load) == ("empty", "pods")
        since[name] = turn.now if filled else state.unneeded_since.get(name, turn.now)
    state.findings, state.found_in, state.unneeded_since = findings, state.rounds, since
    state.stirred = {name: number for name, number in state.stirred.items() if number > state.found_in}
    state.planning, state.act_at = False, turn.now
    # A long round is followed by as long a rest, so that a large, busy cluster leaves time to act.
    duration_s = turn.now - state.round_started_at
    state.round_earliest = state.round_started_at + max(ROUND_INTERVAL_S, 2 * duration_s)
    counts, raised = _unneeded_counts(turn), _limits(turn)
    if state.round_wanted or any(limit <= counts[name] < raised[name] for name, limit in limits.items()):
        state.want_round(turn.now)
    elif findings.review_at is not None:
        state.round_at = max(findings.review_at, state.round_earliest)


def unneeded_limit(policy: Policy, previously: int) -> int:
    """Finding unneeded nodes faster than they can be removed is wasted work."""
    batch, batch_s = policy.removals_max, max(policy.settle_s, _BATCH_MIN_S)
    ceiling = batch * int(max(policy.unneeded_s, batch_s) / batch_s) + batch
    return min(previously + 2 * batch, ceiling)


# Drains under way get a free slot before new ones do.
_ACTS = (advance_drains, start_drains, mark_bookings, name_awaited_jobs, follow_podless_jobs, report_policies)


def node_stages() -> tuple[NodeStage, ...]:
    """The stages in their order, for one engine."""
    return (Rounds(), _act)


def _act(turn: NodeTurn) -> None:
    """Not after each slice of a round, but when something has happened, or a time has come."""
    if turn.state.act_at is None or turn.now < turn.state.act_at:
        return
    turn.state.act_at = None
    for stage in _ACTS:
        stage(turn)
