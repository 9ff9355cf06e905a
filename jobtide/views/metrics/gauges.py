"""The metrics that are read from the store at each scrape, and so cost nothing for each event."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from jobtide.pipeline.records.scaled_job import ScaledJobRecord
from jobtide.pipeline.specs.keda import KEDA_GROUP
from jobtide.pipeline.store.scale_down import ScaleDown
from jobtide.pipeline.store.scaled_job import ScaledJobState
from jobtide.pipeline.store.store import Store
from jobtide.strategies.jobs.report.activity import activity_of
from jobtide.strategies.jobs.report.health import verdict_of, warning_of

PIECE_SIZE = 50  # ScaledJobs; see `exposition.render`
_SCALED_JOB = ["namespace", "scaledjob", "group"]  # the last only for KEDA's own objects
_NODE_STATES = ("needed", "unneeded", "waiting", "settling", "evicting", "removing", "asking", "released")

_Samples = Iterable[tuple[Sequence[str], float]]  # the values of a family's own labels, and a number


@dataclass(frozen=True, slots=True)
class _Family:
    name: str
    help: str
    read: Callable[[ScaledJobState, ScaledJobRecord], _Samples]
    labels: tuple[str, ...] = ()
    in_shadow: bool = False  # where some Jobs are imagined
    kind: type[GaugeMetricFamily | CounterMetricFamily] = GaugeMetricFamily


def _failing_triggers(state: ScaledJobState, record: ScaledJobRecord) -> _Samples:
    problems = ((each.type, state.triggers[each.key].problem) for each in record.rules.triggers)
    failing = [(type, problem.reason) for type, problem in problems if problem]
    return Counter(failing).items() if failing else ()


_FAMILIES = (
    _Family(
        "jobtide_scaledjob_ready",
        "1 while Ready is true.",
        lambda state, _: [((), verdict_of(state) is None)],
        in_shadow=True,
    ),
    _Family(
        "jobtide_messages_waiting",
        "Messages that wait; absent while unknown.",
        lambda state, _: [] if (waiting := state.waiting) is None else [((), waiting)],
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
        lambda state, _: [([each.reason], 1)] if (each := verdict_of(state) or warning_of(state)) else (),
        ("reason",),
    ),
    _Family(
        "jobtide_jobs_failing",
        "Unfinished Jobs that crash or can't start; absent at 0.",
        lambda state, _: [((), len(state.faulty))] if state.faulty else (),
    ),
    _Family(
        "jobtide_scaledjob_activity",
        "Always 1. The reason is Creating, or why no Job is being created.",
        lambda state, _: [([activity_of(state).reason], 1)],
        ("reason",),
    ),
    _Family(
        "jobtide_jobs",
        "Unfinished Jobs.",
        lambda state, _: [(["pending"], state.pending), (["running"], state.unfinished - state.pending)],
        ("state",),
    ),
    _Family(
        "jobtide_jobs_by_phase",
        "Jobs that exist; absent at 0.",
        lambda state, _: [([phase.value], len(jobs)) for phase, jobs in state.by_phase.items() if jobs],
        ("phase",),
    ),
    _Family(
        "jobtide_jobs_unclaimed",
        "Unfinished Jobs that can still take work.",
        lambda state, _: [((), len(state.ledger.room))],
    ),
    _Family(
        "jobtide_jobs_created",
        "Jobs that this process made.",
        lambda state, _: [((), state.creation.created)],
        kind=CounterMetricFamily,
    ),
)


def scaled_job_metrics(store: Store) -> Iterator[Metric]:
    """The store may change between two pieces."""
    uids = list(store.scaled_jobs)
    for family in _FAMILIES:
        for start in range(0, len(uids) or 1, PIECE_SIZE):
            piece = family.kind(family.name, family.help, labels=[*family.labels, *_SCALED_JOB])
            for uid in uids[start : start + PIECE_SIZE]:
                state = store.scaled_jobs.get(uid)
                if state and (record := state.record) and (family.in_shadow or record.keda != "shadow"):
                    identity = [record.namespace, record.name, *([KEDA_GROUP] if record.keda else [])]
                    for labels, value in family.read(state, record):
                        piece.add_metric([*labels, *identity], value)
            yield piece


def scale_down_metrics(state: ScaleDown) -> Iterator[Metric]:
    nodes = GaugeMetricFamily("jobtide_nodes", "The nodes of a policy.", labels=["policy", "state"])
    for labels, count in _count_nodes(state).items():
        nodes.add_metric(labels, count)
    ready = GaugeMetricFamily("jobtide_policy_ready", "1 while Ready is true.", labels=["policy"])
    for name in state.cluster.policies:
        report = state.reports[name]
        if status := report.writing or report.written:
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
