"""Under `parallelismMode: fit`, the stages before this one plan pods. Here they are packed into Jobs."""

from jobtide.pipeline.stage import Turn

# Or a burst, heard a message at a time, would use up `maxReplicaCount` on Jobs of one pod.
_LULL_S = 0.25
_GATHERING_MAX_S = 1.0


def pack_pods(turn: Turn) -> None:
    plan, most = turn.plan, turn.rules.fit_pods_max
    if not most:
        turn.rest(pack_pods)
        return
    if plan is None:
        return
    for_work = min(plan.needed, plan.count)
    if _more_may_come(turn, plan.count):
        plan.count = for_work = for_work - for_work % most
    plan.pods, plan.needed = plan.count, -(-plan.needed // most)
    # A warm pod gets a Job of its own, so that it keeps no other from finishing.
    jobs = -(-for_work // most) + plan.pods - for_work
    fewest = max(plan.inputs["belowMinimum"], plan.inputs.get("belowLevel", 0))  # both count Jobs
    plan.count = max(jobs, min(fewest, plan.pods))


def _more_may_come(turn: Turn, pods: int) -> bool:
    gathering = turn.state.gathering
    if pods > gathering.pods:
        if turn.now >= gathering.until or not gathering.pods:
            gathering.since = turn.now
        gathering.until = min(turn.now + _LULL_S, gathering.since + _GATHERING_MAX_S)
    gathering.pods = pods
    return bool(pods) and not turn.reached(gathering.until)


def job_sizes(pods: int, jobs: int, most: int) -> list[int]:
    """Full Jobs first, and at least one pod for each."""
    sizes = []
    for others in reversed(range(jobs)):
        sizes.append(max(min(pods - others, most), 1))
        pods -= sizes[-1]
    return sizes
