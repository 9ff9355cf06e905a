"""Whether a verdict, reached on a frozen view, still holds."""

from collections import Counter

from jobtide.pipeline.records.nodes.verdict import Verdict
from jobtide.pipeline.store.scale_down import ScaleDown


def holds(state: ScaleDown, name: str, verdict: Verdict) -> bool:
    """Neither the rules nor the node have changed since, and its pods' destinations still have room.

    Whatever makes this false has also asked for a round.
    """
    if state.blind or state.found_in < max(state.trusted_from, state.stirred.get(name, 0)):
        return False
    pods = state.cluster.bound.get(name, {})
    for move in verdict.moves:
        if move.to in state.stirred:
            pod, needs = pods[move.uid], pods[move.uid].needs
            if pod.storage or needs.ports or needs.affinity or needs.anti_affinity or needs.spread:
                return False
    stirred = dict.fromkeys(move.to for move in verdict.moves if move.to in state.stirred)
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
