"""Telling ScaledJobs which of their Jobs a node waits for, so that they can move the idle ones."""

from collections.abc import Iterator

from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.pipeline.stage import NodeTurn
from jobtide.pipeline.store.scale_down import ScaleDown
from jobtide.strategies.nodes.host import CORDON, tolerates


def name_awaited_jobs(turn: NodeTurn) -> None:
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
