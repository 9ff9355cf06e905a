"""The limit on unneeded nodes: finding them faster than they can be removed is wasted work."""

from jobtide.pipeline.records.nodes.policy import Policy

_BATCH_MIN_S = 1.0


def unneeded_limit(policy: Policy, previously: int) -> int:
    batch, batch_s = policy.removals_max, max(policy.settle_s, _BATCH_MIN_S)
    ceiling = batch * int(max(policy.unneeded_s, batch_s) / batch_s) + batch
    return min(previously + 2 * batch, ceiling)
