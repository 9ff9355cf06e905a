"""The controller's events in, decisions out and recording."""

import asyncio
import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from jobtide.connectors.logfile import LogFile
from jobtide.controller.driver import Driver
from jobtide.controller.options import RunOptions
from jobtide.controller.streams.inbox import Inbox
from jobtide.controller.streams.outbox import Outbox, decision_letter
from jobtide.controller.streams.recorder import KafkaLog, Recorder
from jobtide.errors import InputError
from jobtide.pipeline.codec.log import LogEncoder
from jobtide.pipeline.events import Clock, Event
from jobtide.pipeline.events.reports import ReportsChanged
from jobtide.pipeline.records.problem import Problem, ProblemError
from jobtide.pipeline.stage import Output

_FLUSH_S = 3.0

log = logging.getLogger("jobtide")


class Streams(Collector):
    def __init__(self, options: RunOptions, driver: Driver, clock: Clock, stages: Sequence[str]) -> None:
        self._driver, self._clock = driver, clock
        self._outboxes = [Outbox(topic) for topic in options.decisions]
        self._inboxes = [Inbox(each.topic, each.namespaces, driver.emit, clock) for each in options.events]
        for inbox in self._inboxes:
            inbox.on_change = self._report_sources
        self._recorder = None
        if sink := _open_sink(options, driver.engine.store.run):
            encoder = LogEncoder(driver.engine.store, version("jobtide"), stages)
            self._recorder = Recorder(sink, encoder, options.record_max_size, clock())

    @property
    def problem(self) -> str | None:
        """A source that is down shows on its ScaledJobs, so only one that hasn't been tried counts."""
        return next((each.problem.message for each in self._inboxes if each.problem and not each.tried), None)

    def __call__(self, event: Event, output: Output) -> None:
        if self._recorder:
            self._recorder(event, output)
        for decision in output.decisions if self._outboxes else ():
            letter = decision_letter(decision)
            for outbox in self._outboxes:
                outbox.put(letter)

    async def __aenter__(self) -> None:
        self._report_sources()
        parts = (*self._inboxes, *self._outboxes, self._recorder)
        self._tasks = [asyncio.create_task(part.run()) for part in parts if part is not None]

    async def run(self) -> None:
        """Raises if a stream ends, which only a bug can make it do."""
        if self._tasks:
            ended, _ = await asyncio.wait(self._tasks, return_when=asyncio.FIRST_COMPLETED)
            ended.pop().result()

    async def __aexit__(self, *exception: object) -> None:
        flushes = (part.flush() for part in (*self._outboxes, self._recorder) if part is not None)
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*flushes), _FLUSH_S)
        for outbox in self._outboxes:
            if len(outbox):
                log.warning("%d decisions were never sent to %s", len(outbox), outbox.topic.name)
        if self._recorder and self._recorder.unwritten:
            log.warning(
                "%d lines were never written to %s", self._recorder.unwritten, self._recorder.sink.name
            )
        for task in self._tasks:
            task.cancel()
        # Left to the loop's own shutdown, a connection that is half closed never finishes closing.
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._recorder and isinstance(self._recorder.sink, LogFile):
            self._recorder.sink.close()

    def _report_sources(self) -> None:
        problem: Problem | None = Problem("NoEventSource", "an event trigger needs jobtide run --events URL")
        if self._inboxes:
            problems = [each.problem if each.tried else None for each in self._inboxes]
            problem = problems[0] if all(problems) else None
        if problem != self._driver.engine.store.reports_problem:
            self._driver.emit(ReportsChanged(self._clock(), problem))

    def collect(self) -> Iterator[Metric]:
        gauge, counter = GaugeMetricFamily, CounterMetricFamily
        up = gauge("jobtide_stream_up", "0 while a stream fails.", labels=["stream", "topic"])
        inbound = counter("jobtide_inbound_events", "Events from brokers.", labels=["topic", "result"])
        published = counter("jobtide_decisions_published", "Decisions confirmed.", labels=["topic"])
        dropped = counter("jobtide_decisions_dropped", "Decisions given up on.", labels=["topic"])
        buffered = gauge("jobtide_decisions_buffered", "Decisions not yet sent.", labels=["topic"])
        unrecorded = counter("jobtide_record_dropped", "Events missing from the log.")
        for inbox in self._inboxes:
            up.add_metric(["events", inbox.topic.name], inbox.problem is None)
            for result, count in inbox.counts.items():
                inbound.add_metric([inbox.topic.name, result], count)
        for outbox in self._outboxes:
            up.add_metric(["decisions", outbox.topic.name], outbox.outage.problem is None)
            published.add_metric([outbox.topic.name], outbox.published)
            dropped.add_metric([outbox.topic.name], outbox.dropped)
            buffered.add_metric([outbox.topic.name], len(outbox))
        if self._recorder:
            up.add_metric(["record", self._recorder.sink.name], self._recorder.outage.problem is None)
            unrecorded.add_metric([], self._recorder.dropped)
        yield from (up, inbound, published, dropped, buffered, unrecorded)


def _open_sink(options: RunOptions, run: str) -> LogFile | KafkaLog | None:
    if not isinstance(options.record, Path):
        return KafkaLog(options.record, run) if options.record else None
    try:
        return LogFile(options.record, options.record_max_size, options.record_keep)
    except ProblemError as error:
        raise InputError(f"--record: {error}") from None
