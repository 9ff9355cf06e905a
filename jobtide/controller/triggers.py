"""Keeping one monitor on each trigger's queue, through edits and rotated Secrets."""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import replace

from jobtide.connectors.kubernetes.parameters import ParameterResolver
from jobtide.connectors.kubernetes.references import ClusterUnavailableError
from jobtide.connectors.poller import Monitor, Poller
from jobtide.connectors.queues import Reporter, declaration
from jobtide.pipeline.events import Clock, Emit, Event
from jobtide.pipeline.events.queues import QueueFailed, QueueRead
from jobtide.pipeline.records.problem import Problem, ProblemError
from jobtide.pipeline.specs.reading import Blueprint, TriggerBlueprint

RETRY_S = 2.0  # between reads of a failing trigger's Secrets
REFRESH_S = 10.0  # and of a healthy one's, unless there are so many that
REFRESHES_PER_S = 10  # this rate would be passed
_BATCH_S = 0.5  # refreshes end together, since waking the process costs more than one from the cache

log = logging.getLogger(__name__)


class Triggers:
    def __init__(self, poller: Poller, resolver: ParameterResolver, emit: Emit, clock: Clock) -> None:
        self._poller, self._resolver, self._emit, self._clock = poller, resolver, emit, clock
        self._keepers: dict[str, dict[str, _Keeper]] = {}  # by ScaledJob and trigger

    def update(self, uid: str, blueprint: Blueprint | None) -> None:
        before = self._keepers.pop(uid, {})
        if blueprint:
            keepers = self._keepers[uid] = {}
            for trigger in blueprint.triggers:
                if trigger.settings.REPORTED:
                    continue
                keeper = before.pop(trigger.key, None) or _Keeper(
                    self._poller,
                    self._resolver,
                    Reporter(self._emit, self._clock, blueprint.record.namespace, uid, trigger.key),
                )
                keeper.follow(blueprint, trigger)
                keepers[trigger.key] = keeper
        for keeper in before.values():
            keeper.close()

    def measure(self, uid: str, *, closely: bool) -> None:
        for keeper in self._keepers.get(uid, {}).values():
            keeper.measure(closely=closely)

    async def aclose(self) -> None:
        for uid in list(self._keepers):
            self.update(uid, None)
        await self._poller.aclose()


def _mentioning(missing: Problem, event: Event) -> Event:
    """What a trigger does without is a warning while it works, and the likely cause when it doesn't."""
    if isinstance(event, QueueFailed):
        problem = event.problem
        return replace(event, problem=Problem(problem.reason, f"{problem.message}; {missing.message}"))
    return replace(event, warning=event.warning or missing) if isinstance(event, QueueRead) else event


def _has_references(blueprint: TriggerBlueprint) -> bool:
    """Whether its parameters can change without an edit."""
    trigger = blueprint.trigger
    references = trigger.secret_target_ref or trigger.config_map_target_ref or trigger.authentication_ref
    return bool(references or trigger.pod_identity) or any(key.endswith("FromEnv") for key in trigger.keys)


class _Keeper:
    def __init__(self, poller: Poller, resolver: ParameterResolver, outlet: Reporter) -> None:
        self._poller, self._resolver, self._emit = poller, resolver, outlet.emit
        self._reporter = replace(outlet, emit=self._report)
        self._task: asyncio.Task[None] | None = None
        self._monitor: Monitor | None = None
        self._opened_with: object = None
        self._missing: list[Problem] = []
        self._closely = False
        self._problem: Problem | None = None
        self._failed = asyncio.Event()

    def follow(self, blueprint: Blueprint, trigger: TriggerBlueprint) -> None:
        if self._task:
            self._task.cancel()
        self._task = asyncio.create_task(self._keep(blueprint, trigger))

    def measure(self, *, closely: bool) -> None:
        self._closely = closely
        if self._monitor:
            self._monitor.measure(closely=closely)

    def close(self) -> None:
        if self._task:
            self._task.cancel()
        self._replace(None)

    def _report(self, event: Event) -> None:
        self._problem = event.problem if isinstance(event, QueueFailed) else None
        if self._problem:
            self._failed.set()
        if self._opened_with and self._missing:
            event = _mentioning(self._missing[0], event)
        self._emit(event)

    async def _keep(self, blueprint: Blueprint, trigger: TriggerBlueprint) -> None:
        max_age_s = RETRY_S
        while True:
            await self._refresh(blueprint, trigger, max_age_s)
            refresh_s = max(REFRESH_S, self._resolver.objects_count / REFRESHES_PER_S)
            if not self._problem:
                self._failed.clear()
                wait_s = refresh_s - (time.monotonic() + refresh_s) % _BATCH_S
                with suppress(TimeoutError):
                    async with asyncio.timeout(wait_s if _has_references(trigger) else None):
                        await self._failed.wait()
            if self._problem:
                await asyncio.sleep(RETRY_S)
            max_age_s = (RETRY_S if self._problem else refresh_s) / 2

    async def _refresh(self, blueprint: Blueprint, trigger: TriggerBlueprint, max_age_s: float) -> None:
        try:
            missing: list[Problem] = []
            parameters = await self._resolver.resolve(
                blueprint, trigger, max_age_s=max_age_s, on_missing=missing.append
            )
            spec = blueprint.spec
            dispatched = spec.dispatch is not None
            interval_s = spec.polling_interval if "polling_interval" in spec.model_fields_set else None
            wanted = (trigger.settings, parameters, missing, dispatched, interval_s)
            if self._opened_with != wanted:
                # The new one first, so that a shared connection stays open.
                monitor = self._poller.monitor(
                    declaration(trigger.settings),
                    parameters,
                    self._reporter,
                    name=blueprint.record.name,
                    dispatched=dispatched,
                    polling_interval_s=interval_s,
                )
                self._replace(monitor)
                self._opened_with, self._missing = wanted, missing
                rules = blueprint.record.rules
                # Then an empty queue's reading may be all that a Job waits for.
                if self._closely or len(rules.triggers) > 1 or rules.jobs_min or rules.target_wait_s:
                    monitor.measure(closely=self._closely)
        except ClusterUnavailableError as error:
            if self._monitor is None:  # otherwise the last good values serve
                self._fail(Problem("ClusterUnavailable", str(error)))
        except ProblemError as error:
            self._fail(error.problem)
        except Exception as error:  # One tenant's trigger must not stop the others.
            log.exception("Can't start a trigger of %s/%s", blueprint.record.namespace, blueprint.record.name)
            self._fail(Problem("InternalError", f"jobtide failed with {type(error).__name__}"))

    def _fail(self, problem: Problem) -> None:
        self._replace(None)
        if problem != self._problem:
            self._reporter.failed(problem)

    def _replace(self, monitor: Monitor | None) -> None:
        if self._monitor:
            self._monitor.close()
        self._monitor, self._opened_with = monitor, None
