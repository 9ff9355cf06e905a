"""`jobtide run`, from start to stop."""

import asyncio
import gc
import logging
import secrets
from contextlib import AsyncExitStack
from pathlib import Path

from prometheus_client import Gauge

from jobtide.cluster import cluster_client
from jobtide.connectors.hosts import AllowedHosts
from jobtide.connectors.kubernetes.client import KubernetesClient
from jobtide.connectors.kubernetes.lease import Lease, LeaseLostError
from jobtide.connectors.kubernetes.manifests import Catalog
from jobtide.connectors.kubernetes.nodes.source import NodeSource
from jobtide.connectors.kubernetes.parameters import ParameterResolver
from jobtide.connectors.kubernetes.payloads import Payloads
from jobtide.connectors.kubernetes.recorder import EventRecorder
from jobtide.connectors.kubernetes.source import ClusterSource
from jobtide.connectors.kubernetes.writer import ClusterWriter
from jobtide.connectors.poller import Poller
from jobtide.controller.dispatcher import Dispatcher
from jobtide.controller.driver import Driver, SteadyClock, log_fault
from jobtide.controller.options import RunOptions
from jobtide.controller.pretend import DryRunWriter
from jobtide.controller.process import keep_heap_trimmed, stop_on_signals
from jobtide.controller.routes import Routes
from jobtide.controller.streams.wiring import Streams
from jobtide.controller.triggers import Triggers
from jobtide.pipeline.commands import MeasureQueues
from jobtide.pipeline.decisions import Mode
from jobtide.pipeline.engine import Engine
from jobtide.pipeline.events import Event
from jobtide.pipeline.events.process import CommandEnded, Stopping
from jobtide.pipeline.node_commands import NodeCommand
from jobtide.pipeline.records.scaled_job import ScaledJobRecord
from jobtide.pipeline.specs.reading import Blueprint
from jobtide.pipeline.stage import Output
from jobtide.pipeline.store.store import Store
from jobtide.plugins import installed_stages
from jobtide.strategies.jobs import job_stages
from jobtide.strategies.nodes.stages import node_stages
from jobtide.views.announce import Announcer, NodeEvents
from jobtide.views.metrics.registry import Metrics
from jobtide.views.metrics.shadow import ShadowReport
from jobtide.views.web.dashboard import Dashboard
from jobtide.views.web.server import probe_routes, serving

_DRAIN_S = 3.0  # for creates in flight and the last statuses

log = logging.getLogger("jobtide")


async def run_controller(options: RunOptions) -> int:
    """Returns the exit code."""
    stop = stop_on_signals()
    async with cluster_client() as client, AsyncExitStack() as closing:
        for topic in (*(each.topic for each in options.events), *options.decisions, options.record):
            if topic and not isinstance(topic, Path):
                closing.push_async_callback(topic.aclose)
        lease = Lease(client, client.namespace, options.lease) if options.lease else None
        client.fence = lease.check if lease else None
        # Another may lead between two terms, so each starts from nothing, as after a restart.
        while not stop.is_set():
            try:
                async with AsyncExitStack() as cleanup:
                    await _Controller(options, client, lease).run(stop, cleanup)
            except* LeaseLostError as errors:
                log.warning("Standing by: %s", _first(errors))
            gc.collect()  # the last term's store, before the next one's is filled
    log.info("Stopped")
    return 0


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


class _Controller:
    """One term: a standby until it has the Lease, and then the leader until it stops or loses it."""

    def __init__(self, options: RunOptions, client: KubernetesClient, lease: Lease | None) -> None:
        self._options, self._server, self._lease = options, client.server, lease
        clock = self._clock = SteadyClock()
        stages = installed_stages()
        store = Store(run=secrets.token_hex(6), pod_watch=options.pod_watch)
        if not options.pod_watch:
            store.unlisted.remove("pods")
        mode: Mode = "dry-run" if options.dry_run else "live"
        engine = Engine(job_stages(list(stages.values())), store, mode, node_stages())
        engine.on_fault = self._give_up
        driver = self._driver = Driver(engine, clock)
        allowed = AllowedHosts(options.allow_host)
        resolver = ParameterResolver(client, clock, options.cluster_secrets, options.identity_rules)
        self._triggers = Triggers(Poller(allowed), resolver, driver.emit, clock)
        catalog = self._catalog = Catalog(self._follow)
        self._dispatcher = Dispatcher(
            allowed, Routes(resolver), Payloads(client, catalog), catalog, driver.emit, clock
        )
        self._source = ClusterSource(
            client,
            options.namespaces,
            driver.emit,
            clock,
            catalog,
            pod_watch=options.pod_watch,
            keda=options.keda,
            selector=options.selector,
            standby=options.lease is not None,
        )
        self._writer = (
            DryRunWriter(driver, clock)
            if options.dry_run
            else ClusterWriter(client, catalog, driver.emit, clock, self._dispatcher.carry_out, allowed)
        )
        seen = self._writer.nodes.emit if isinstance(self._writer, DryRunWriter) else driver.emit
        self._node_source = NodeSource(client, seen, clock)
        self._recorder = None if options.dry_run else EventRecorder(client, clock)
        self._metrics = Metrics(engine.store, clock)
        self._streams = Streams(options, driver, clock, list(stages))
        self._leading = lease is None
        leader = Gauge("jobtide_leader", "0 on a standby.", registry=self._metrics.registry)
        leader.set_function(lambda: self._leading)
        self._shadow = ShadowReport(engine.store) if options.keda else None
        if self._shadow:
            self._metrics.registry.register(self._shadow)
        if lease:
            # First, so that a leader that wakes up too late stops its engine before anything is announced.
            driver.listeners.append(lambda event, output: lease.check() if self._leading else None)
        driver.listeners += [self._dispatch, self._streams, self._metrics, Announcer(self._recorder)]
        if self._recorder:
            driver.listeners.append(NodeEvents(self._recorder, store.scale_down))
        self._dashboard = None
        if options.dashboard:
            hosts, standby = options.dashboard_host, lambda: not self._leading
            self._dashboard = Dashboard(store, clock, mode=mode, hosts=hosts, standby=standby)
            driver.listeners.append(self._dashboard)

    async def run(self, stop: asyncio.Event, cleanup: AsyncExitStack) -> None:
        options = self._options
        if options.http:
            routes = probe_routes(self._problem, self._metrics.registry)
            await cleanup.enter_async_context(serving(routes, options.http, "--http"))
        if self._dashboard and options.dashboard:
            await cleanup.enter_async_context(
                serving(self._dashboard.routes(), options.dashboard, "--dashboard")
            )
        scope = ", ".join(options.namespaces) or "all namespaces"
        log.info("Watching %s on %s%s", scope, self._server, " (dry run)" if options.dry_run else "")
        if options.selector and not options.scale_down:
            log.info("Scale-down is off; pass --scale-down to one of the installations")
        async with asyncio.TaskGroup() as group:
            parts = (self._driver, self._source, self._dashboard)
            tasks = [group.create_task(part.run()) for part in parts if part]
            tasks += map(group.create_task, (self._lead(cleanup), keep_heap_trimmed()))
            await stop.wait()
            if self._leading:
                await self._finish()
            if self._lease:
                cleanup.push_async_callback(self._lease.release)  # first, so that a standby needn't wait
            for task in tasks:
                task.cancel()

    def _problem(self) -> str | None:
        why_unfit = self._lease.problem if self._lease and not self._leading else self._streams.problem
        return self._source.problem or why_unfit

    async def _lead(self, cleanup: AsyncExitStack) -> None:
        """Until the Lease is won, only the watches run: a standby has no tap, stream or log."""
        if self._lease:
            await self._lease.acquire(lambda: self._source.problem is None)
        self._leading = True
        # Outside the task group, so that it is flushed after a failure too, when the log is wanted most.
        await cleanup.enter_async_context(self._streams)
        self._metrics.registry.register(self._streams)
        cleanup.push_async_callback(self._triggers.aclose)
        cleanup.push_async_callback(self._dispatcher.aclose)
        cleanup.push_async_callback(self._writer.drain, 0)  # or they would be sent in the next term
        nodes = self._node_source if self._options.scale_down else None
        async with asyncio.TaskGroup() as group:
            for part in (nodes, self._recorder, self._streams, self._shadow):
                if part:
                    group.create_task(part.run())
            if self._lease:
                group.create_task(self._lease.keep())
                await self._source.lead()

    async def _finish(self) -> None:
        self._driver.emit(Stopping(self._clock()))
        if self._shadow:
            self._shadow.summarize()
        await self._writer.drain(_DRAIN_S)
        if self._recorder:
            await self._recorder.flush(1.0)

    def _give_up(self, record: ScaledJobRecord, error: Exception) -> None:
        log_fault(record, error)
        if record.rules.strategy == "dispatch":
            self._catalog.put(record.uid, None)  # so that the messages in hand go back, and no more are taken

    def _follow(self, uid: str, blueprint: Blueprint | None) -> None:
        self._triggers.update(uid, blueprint)
        self._dispatcher.update(uid, blueprint)

    def _dispatch(self, event: Event, output: Output) -> None:
        for command in output.commands:
            if isinstance(command, MeasureQueues):
                self._triggers.measure(command.scaled_job, closely=command.closely)
                self._report_done(command.scaled_job, command.id)
            elif (
                self._shadow
                and not isinstance(command, NodeCommand)
                and self._shadow.covers(command.scaled_job)
            ):
                self._report_done(command.scaled_job, command.id)
            else:
                self._writer.submit(command)

    def _report_done(self, scaled_job: str, command: int) -> None:
        asyncio.get_running_loop().call_soon(
            lambda: self._driver.emit(CommandEnded(self._clock(), scaled_job, command, "done"))
        )
