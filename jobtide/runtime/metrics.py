"""Prometheus metrics. Gauges are read from the store at each scrape, so they cost nothing for each event."""

from collections import Counter
from collections.abc import Iterator
from importlib.metadata import version

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.registry import Collector

from pipeline.events import Event
from pipeline.events.process import CommandEnded
from pipeline.specs.keda import KEDA_GROUP
from pipeline.stage import Output
from pipeline.store.store import Store

_SCALED_JOB = ["namespace", "scaledjob", "group"]  # the last only for KEDA's own objects


class Metrics(Collector):
    def __init__(self, store: Store) -> None:
        self._store = store
        self._events: Counter[type] = Counter()
        self._outcomes: Counter[str] = Counter(done=0, refused=0, unknown=0)
        self._decisions: Counter[tuple[str, str]] = Counter()
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)

    def __call__(self, event: Event, output: Output) -> None:
        self._events[type(event)] += 1
        if isinstance(event, CommandEnded):
            self._outcomes[event.result] += 1
        for decision in output.decisions:
            self._decisions[decision.type, decision.data["reason"]] += 1

    def collect(self) -> Iterator[Metric]:
        yield InfoMetricFamily("jobtide_build", "The running release.", value={"version": version("jobtide")})
        yield from self._counters()
        yield from self._scaled_jobs()
        scale_down = self._store.scale_down
        yield CounterMetricFamily("jobtide_rounds", "Rounds of scale-down started.", value=scale_down.rounds)
        yield GaugeMetricFamily("jobtide_round_running", "1 during a round.", value=scale_down.planning)

    def _counters(self) -> Iterator[Metric]:
        events = CounterMetricFamily("jobtide_events", "Events that the engine took.", labels=["kind"])
        for kind, count in self._events.items():
            events.add_metric([kind.__name__], count)
        commands = CounterMetricFamily("jobtide_commands", "Commands, by outcome.", labels=["result"])
        for result, count in self._outcomes.items():
            commands.add_metric([result], count)
        decisions = CounterMetricFamily("jobtide_decisions", "Decisions made.", labels=["type", "reason"])
        for labels, count in self._decisions.items():
            decisions.add_metric(labels, count)
        yield from (events, commands, decisions)

    def _scaled_jobs(self) -> Iterator[Metric]:
        ready = GaugeMetricFamily("jobtide_scaledjob_ready", "1 while Ready is true.", labels=_SCALED_JOB)
        waiting = GaugeMetricFamily(
            "jobtide_messages_waiting", "Messages that wait; absent while unknown.", labels=_SCALED_JOB
        )
        jobs = GaugeMetricFamily("jobtide_jobs", "Unfinished Jobs.", labels=["state", *_SCALED_JOB])
        unclaimed = GaugeMetricFamily(
            "jobtide_jobs_unclaimed", "Unfinished Jobs that can still take work.", labels=_SCALED_JOB
        )
        created = CounterMetricFamily(
            "jobtide_jobs_created", "Jobs that this process made.", labels=_SCALED_JOB
        )
        for state in self._store.scaled_jobs.values():
            if state.record is None:
                continue
            labels = [state.record.namespace, state.record.name, *([KEDA_GROUP] if state.record.keda else [])]
            ready.add_metric(labels, state.problem is None)
            if state.waiting is not None:
                waiting.add_metric(labels, state.waiting)
            if state.record.keda == "shadow":
                continue  # some of its Jobs are imagined
            jobs.add_metric(["pending", *labels], state.pending)
            jobs.add_metric(["running", *labels], state.unfinished - state.pending)
            unclaimed.add_metric(labels, len(state.ledger.room))
            created.add_metric(labels, state.creation.created)
        yield from (ready, waiting, jobs, unclaimed, created)
