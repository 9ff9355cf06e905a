"""The metrics that are read from the store at each scrape, and so cost nothing for each event."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from jobtide.pipeline.specs.groups import KEDA_GROUP
from jobtide.pipeline.store.durations import BUCKETS_S, Durations
from jobtide.pipeline.store.scale_down import ScaleDown
from jobtide.pipeline.store.scaled_job import ScaledJobState
from jobtide.pipeline.store.store import Store
from jobtide.strategies.jobs.report.activity import activity_of
from jobtide.strategies.jobs.report.health import verdict_of, warning_of
from jobtide.strategies.jobs.warm.pool import Pool
from jobtide.strategies.nodes.status import policy_statuses

PIECE_SIZE = 50  # ScaledJobs; see `registry.Exposition`
_BOUNDS = (*map(str, BUCKETS_S), "+Inf")
_SCALED_JOB = ["namespace", "scaledjob", "group"]  # the last only for KEDA's own objects
_NODE_STATES = ("needed", "unneeded", "waiting", "settling", "evicting", "removing", "asking", "released")

_Samples = Iterable[tuple[Any, ...]]  # the values of a family's own labels, then what `add_metric` takes


@dataclass(frozen=True, slots=True)
class _Family:
    name: str
    help: str
    read: Callable[[ScaledJobState], _Samples]
    labels: tuple[str, ...] = ()
    in_shadow: bool = False  # where some Jobs are imagined
    kind: type[GaugeMetricFamily | CounterMetricFamily | HistogramMetricFamily] = GaugeMetricFamily


def _failing_triggers(state: ScaledJobState) -> _Samples:
    triggers = state.record.rules.triggers if state.record else ()
    failing = [
        (each.type, problem.reason) for each in triggers if (problem := state.triggers[each.key].problem)
    ]
    return Counter(failing).items() if failing else ()


def _outcomes(state: ScaledJobState) -> _Samples:
    if state.dispatch is None:
        return ()
    tally = state.dispatch.tally
    counts = (tally.succeeded, tally.retried, tally.dead_lettered, tally.duplicates)
    return zip((["succeeded"], ["retried"], ["dead_lettered"], ["duplicate"]), counts, strict=True)


def _histogram(durations: Durations | None) -> _Samples:
    if not durations:
        return ()
    return [((), list(zip(_BOUNDS, accumulate(durations.counts), strict=True)), durations.sum_s)]


def _waits(state: ScaledJobState) -> _Samples:
    if state.dispatch:
        return _histogram(state.dispatch.tally.to_start)
    return _histogram(pool.waits) if (pool := state.parts.get(Pool)) else ()


_FAMILIES = (
    _Family(
        "jobtide_scaledjob_ready",
        "1 while Ready is true.",
        lambda state: [((), verdict_of(state) is None)],
        in_shadow=True,
    ),
    _Family(
        "jobtide_messages_waiting",
        "Messages that wait; absent while unknown.",
        lambda state: [] if (waiting := state.waiting) is None else [((), waiting)],
        in_shadow=True,
    ),
    _Family(
        "jobtide_triggers_failing",
        "Triggers that can't be read; absent at 0.",
        _failing_triggers,
        ("type", "reason"),
        in_shadow=True,
    ),
    _Family(
        "jobtide_scaledjob_problem",
        "Always 1. The reason of the Ready condition; absent while all is well.",
        lambda state: [([each.reason], 1)] if (each := verdict_of(state) or warning_of(state)) else (),
        ("reason",),
    ),
    _Family(
        "jobtide_jobs_failing",
        "Unfinished Jobs that crash or can't start; absent at 0.",
        lambda state: [((), len(state.faulty))] if state.faulty else (),
    ),
    _Family(
        "jobtide_scaledjob_activity",
        "Always 1. The reason is Creating, or why no Job is being created.",
        lambda state: [([activity_of(state).reason], 1)],
        ("reason",),
    ),
    _Family(
        "jobtide_jobs",
        "Unfinished Jobs.",
        lambda state: [(["pending"], state.pending), (["running"], state.unfinished - state.pending)],
        ("state",),
    ),
    _Family(
        "jobtide_jobs_by_phase",
        "Jobs that exist; absent at 0.",
        lambda state: [([phase.value], len(jobs)) for phase, jobs in state.by_phase.items() if jobs],
        ("phase",),
    ),
    _Family(
        "jobtide_jobs_unclaimed",
        "Unfinished Jobs that can still take work.",
        lambda state: [((), len(state.ledger.room))],
    ),
    _Family(
        "jobtide_jobs_created",
        "Jobs that this process made.",
        lambda state: [((), state.creation.created)],
        kind=CounterMetricFamily,
    ),
    _Family(
        "jobtide_dispatch_messages",
        "What has become of messages, in this process: succeeded, retried, dead_lettered or duplicate.",
        _outcomes,
        ("outcome",),
        kind=CounterMetricFamily,
    ),
    _Family(
        "jobtide_dispatch_held",
        "Messages that have left the queue, and wait for a retry or for their key.",
        lambda state: (
            [(["retry"], len(each.retrying)), (["order"], each.parked)] if (each := state.dispatch) else ()
        ),
        ("reason",),
    ),
    _Family(
        "jobtide_dispatch_stopped",
        "1 while failures have stopped dispatch.",
        lambda state: [((), state.dispatch.breaker.is_open)] if state.dispatch else (),
    ),
    _Family(
        "jobtide_warm_jobs_wanted",
        "The size of the pool that targetWait keeps.",
        lambda state: [((), pool.size)] if (pool := state.parts.get(Pool)) else (),
    ),
    _Family(
        "jobtide_warm_start_seconds",
        "From a Job's creation until it can take work, as targetWait has learned it.",
        lambda state: [((), pool.start_s)] if (pool := state.parts.get(Pool)) else (),
    ),
    _Family(
        "jobtide_warm_idle_seconds",
        "Pod time without work, under targetWait.",
        lambda state: [((), pool.idle_s)] if (pool := state.parts.get(Pool)) else (),
        kind=CounterMetricFamily,
    ),
    _Family(
        "jobtide_message_wait_seconds",
        "From a message's publishing until a worker has it, under dispatch or targetWait.",
        _waits,
        kind=HistogramMetricFamily,
    ),
    _Family(
        "jobtide_dispatch_finish_seconds",
        "From a message's publishing until its Job has succeeded.",
        lambda state: _histogram(state.dispatch.tally.to_finish) if state.dispatch else (),
        kind=HistogramMetricFamily,
    ),
)


def scaled_job_metrics(store: Store) -> Iterator[Metric]:
    """The store may change between two pieces."""
    uids = list(store.scaled_jobs)
    for family in _FAMILIES:
        for start in range(0, len(uids) or 1, PIECE_SIZE):
            piece = family.kind(family.name, family.help, labels=[*family.labels, *_SCALED_JOB])
            for state in map(store.scaled_jobs.get, uids[start : start + PIECE_SIZE]):
                if state and (record := state.record) and (family.in_shadow or record.keda != "shadow"):
                    for labels, *numbers in family.read(state):
                        group = (KEDA_GROUP,) if record.keda else ()
                        piece.add_metric((*labels, record.namespace, record.name, *group), *numbers)
            yield piece


def scale_down_metrics(state: ScaleDown) -> Iterator[Metric]:
    nodes = GaugeMetricFamily("jobtide_nodes", "The nodes of a policy.", labels=["policy", "state"])
    for labels, count in _count_nodes(state).items():
        nodes.add_metric(labels, count)
    ready = GaugeMetricFamily("jobtide_policy_ready", "1 while Ready is true.", labels=["policy"])
    for name, status in policy_statuses(state):
        ready.add_metric([name], status["conditions"][0]["status"] == "True")
    yield from (nodes, ready)
    yield CounterMetricFamily("jobtide_rounds", "Rounds of scale-down started.", value=state.rounds)
    yield GaugeMetricFamily("jobtide_round_running", "1 during a round.", value=state.planning)


def _count_nodes(state: ScaleDown) -> Counter[tuple[str, str]]:
    counts = Counter({(policy, each): 0 for policy in state.cluster.policies for each in _NODE_STATES})
    for name, node in state.cluster.nodes.items():
        if drain := node.marks.drain:
            counts[drain.policy, drain.phase] += 1
        elif (verdict := state.findings.verdicts.get(name)) and verdict.policy:
            counts[verdict.policy, "unneeded" if name in state.unneeded_since else "needed"] += 1
    return counts
