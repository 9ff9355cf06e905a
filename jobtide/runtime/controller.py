"""`jobtide run`, from start to stop."""

import asyncio
import logging
import secrets
from contextlib import AsyncExitStack
from functools import partial

from connectors.hosts import AllowedHosts
from connectors.kubernetes.catalog import Catalog
from connectors.kubernetes.client import KubernetesClient
from connectors.kubernetes.nodes.source import NodeSource
from connectors.kubernetes.nodes.writer import NodeWriter
from connectors.kubernetes.parameters import ParameterResolver
from connectors.kubernetes.payloads import Payloads
from connectors.kubernetes.recorder import EventRecorder
from connectors.kubernetes.source import ClusterSource
from connectors.kubernetes.writer import ClusterWriter
from jobtide.plugins import installed_stages
from jobtide.runtime.announce import Announcer
from jobtide.runtime.clock import SteadyClock
from jobtide.runtime.dispatcher import Dispatcher
from jobtide.runtime.driver import Driver
from jobtide.runtime.dry_run import DryRunWriter
from jobtide.runtime.dry_run_nodes import DryRunNodes
from jobtide.runtime.metrics import Metrics
from jobtide.runtime.options import RunOptions
from jobtide.runtime.process import cluster_client, couriers, queue_connectors, stop_on_signals
from jobtide.runtime.routes import Routes
from jobtide.runtime.shadow import ShadowReport
from jobtide.runtime.streams import Streams
from jobtide.runtime.triggers import Triggers
from jobtide.web.probes import probe_routes
from jobtide.web.server import serving
from pipeline.commands import MeasureQueues
from pipeline.engine import Engine
from pipeline.events import Event
from pipeline.events.process import CommandEnded, Stopping
from pipeline.node_commands import NodeCommand
from pipeline.specs.reading import Blueprint
from pipeline.stage import Output
from pipeline.store.store import Store
from strategies.jobs import job_stages
from strategies.nodes import node_stages

_DRAIN_S = 3.0  # for creates in flight and the last statuses

log = logging.getLogger("jobtide")


async def run_controller(options: RunOptions) -> None:
    stop = stop_on_signals()
    async with cluster_client() as client, AsyncExitStack() as cleanup:
        await _Controller(options, client).run(stop, cleanup)
    log.info("Stopped")


class _Controller:
    def __init__(self, options: RunOptions, client: KubernetesClient) -> None:
        self._options, self._server = options, client.server
        clock = self._clock = SteadyClock()
        stages = installed_stages()
        store = Store(run=secrets.token_hex(6), pod_watch=options.pod_watch)
        if not options.pod_watch:
            store.unlisted.remove("pods")
        engine = Engine(
            job_stages(list(stages.values())), store, "dry-run" if options.dry_run else "live", node_stages()
        )
        driver = self._driver = Driver(engine, clock)
        allowed = AllowedHosts(options.allowed_hosts)
        resolver = ParameterResolver(client, clock, options.cluster_secrets)
        self._triggers = Triggers(queue_connectors(allowed), resolver, driver.emit, clock)
        catalog = Catalog(self._follow)
        self._dispatcher = Dispatcher(
            couriers(allowed), Routes(resolver), Payloads(client, catalog), catalog, driver.emit, clock
        )
        self._source = ClusterSource(
            client,
            options.namespaces,
            driver.emit,
            clock,
            catalog,
            pod_watch=options.pod_watch,
            keda=options.keda,
        )
        self._writer = (
            DryRunWriter(driver)
            if options.dry_run
            else ClusterWriter(client, catalog, driver.emit, clock, self._dispatcher.carry_out)
        )
        pretence = DryRunNodes(driver, clock) if options.dry_run else None
        self._node_source = NodeSource(client, pretence.emit if pretence else driver.emit, clock)
        self._node_writer = pretence or NodeWriter(client, driver.emit, clock)
        self._recorder = None if options.dry_run else EventRecorder(client, clock)
        self._metrics = Metrics(engine.store)
        self._streams = Streams(options, driver, clock, list(stages))
        self._metrics.registry.register(self._streams)
        self._shadow = ShadowReport(engine.store) if options.keda else None
        if self._shadow:
            self._metrics.registry.register(self._shadow)
        driver.listeners += [self._dispatch, self._streams, self._metrics, Announcer(self._recorder)]

    async def run(self, stop: asyncio.Event, cleanup: AsyncExitStack) -> None:
        options = self._options
        # Outside the task group, so that it is flushed after a failure too, when the log is wanted most.
        await cleanup.enter_async_context(self._streams)
        cleanup.push_async_callback(self._triggers.aclose)
        cleanup.push_async_callback(self._dispatcher.aclose)
        cleanup.push_async_callback(self._node_writer.aclose)
        if options.http:
            routes = probe_routes(
                lambda: self._source.problem or self._streams.problem, self._metrics.registry
            )
            await cleanup.enter_async_context(serving(routes, options.http, "--http"))
        scope = ", ".join(options.namespaces) or "all namespaces"
        log.info("Watching %s on %s%s", scope, self._server, " (dry run)" if options.dry_run else "")
        async with asyncio.TaskGroup() as group:
            parts = (
                self._driver,
                self._source,
                self._node_source,
                self._recorder,
                self._streams,
                self._shadow,
            )
            tasks = [group.create_task(part.run()) for part in parts if part]
            await stop.wait()
            self._driver.emit(Stopping(self._clock()))
            if self._shadow:
                self._shadow.summarize()
            await self._writer.drain(_DRAIN_S)
            if self._recorder:
                await self._recorder.flush(1.0)
            for task in tasks:
                task.cancel()

    def _follow(self, uid: str, blueprint: Blueprint | None) -> None:
        self._triggers.update(uid, blueprint)
        self._dispatcher.update(uid, blueprint)

    def _dispatch(self, event: Event, output: Output) -> None:
        for command in output.commands:
            if isinstance(command, MeasureQueues):
                self._triggers.measure(command.scaled_job, closely=command.closely)
                self._report_done(command.scaled_job, command.id)
            elif isinstance(command, NodeCommand):
                self._node_writer.submit(command)
            elif self._shadow and self._shadow.covers(command.scaled_job):
                self._report_done(command.scaled_job, command.id)
            else:
                self._writer.submit(command)

    def _report_done(self, scaled_job: str, command: int) -> None:
        self._driver.emit_soon(partial(CommandEnded, scaled_job=scaled_job, command=command, result="done"))
