"""Whether a verdict, reached on a frozen view, still holds: nodes may have changed, and pods have come."""

from collections import Counter

from jobtide.pipeline.records.nodes.policy import Verdict
from jobtide.pipeline.stage import NodeTurn
from jobtide.pipeline.store.job import Phase
from jobtide.pipeline.store.scale_down import ScaleDown
from jobtide.strategies.nodes.model import wanting_room


def holds(state: ScaleDown, name: str, verdict: Verdict) -> bool:
    """Neither the rules nor the node have changed since, and its pods' destinations still have room.

    Whatever makes this false has also asked for a round.
    """
    if state.blind or state.found_in < max(state.trusted_from, state.stirred.get(name, 0)):
        return False
    pods = state.cluster.bound.get(name, {})
    moves = [move for move in verdict.moves if move.to]
    for move in moves:
        if move.to in state.stirred:
            pod, needs = pods[move.uid], pods[move.uid].needs
            if pod.storage or needs.ports or needs.affinity or needs.anti_affinity or needs.spread:
                return False
    stirred = dict.fromkeys(move.to for move in moves if move.to in state.stirred)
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
