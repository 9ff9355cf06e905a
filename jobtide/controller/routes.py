"""Where a dispatching ScaledJob's messages come from, and where its dead letters go.

A Job can outlast its ScaledJob, or an edit of it. So each payload is stored with the part of the spec that
names the broker. That holds references, never the credentials that they lead to.
"""

from collections import OrderedDict
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

import orjson

from jobtide.connectors.hosts import AllowedHosts
from jobtide.connectors.identity import Parameters
from jobtide.connectors.kubernetes.parameters import ParameterResolver, service_account_of
from jobtide.connectors.kubernetes.references import ClusterUnavailableError
from jobtide.connectors.kubernetes.resources import Object
from jobtide.connectors.mailbox import Mailbox
from jobtide.connectors.pool import Pool
from jobtide.connectors.queues import Context, declaration
from jobtide.connectors.trigger_types import read_scaled_job
from jobtide.pipeline.records.problem import Problem, ProblemError
from jobtide.pipeline.specs.dispatch import ORDER_NEEDED
from jobtide.pipeline.specs.reading import Blueprint, TriggerBlueprint

_PARAMETERS_AGE_MAX_S = 5.0
_REMEMBERED_MAX = 1000  # past this the least used is forgotten, and needs its Secrets again


@dataclass(frozen=True, slots=True)
class Route:
    trigger: TriggerBlueprint
    parameters: dict[str, str] = field(repr=False)
    queue: str
    dead_letter: str
    packed: bytes = field(repr=False)

    def open(
        self, closing: AsyncExitStack, allowed: AllowedHosts, pool: Pool, created_at: float = 0.0
    ) -> Mailbox:
        settings = declaration(self.trigger.settings)
        settings.check_installed()
        context = Context(self.parameters, allowed, pool, dispatched=True, created_at=created_at)
        closing.callback(context.release)
        mailbox = settings.mailbox(context)
        closing.push_async_callback(mailbox.aclose)
        return mailbox


class Routes:
    def __init__(self, resolver: ParameterResolver) -> None:
        self._resolver = resolver
        self._last_good: OrderedDict[tuple[str, str, bytes], Parameters] = OrderedDict()

    async def of_blueprint(self, blueprint: Blueprint, *, is_current: bool = True) -> Route:
        dispatch, trigger, packed = blueprint.spec.dispatch, blueprint.triggers[0], _pack(blueprint)
        assert dispatch
        # A digest, since the key outlasts the ScaledJob and orjson's bytes take 4 KiB each.
        key = (blueprint.record.namespace, blueprint.record.uid, sha256(packed).digest())
        missing: list[Problem] = []
        try:
            parameters = await self._resolver.resolve(
                blueprint, trigger, max_age_s=_PARAMETERS_AGE_MAX_S, on_missing=missing.append
            )
        except (ProblemError, ClusterUnavailableError) as error:
            # A ScaledJob is often deleted together with its Secret, and its Jobs go after both.
            if key not in self._last_good:
                reason = error.problem.reason if isinstance(error, ProblemError) else "ClusterUnavailable"
                raise ProblemError(reason, str(error)) from None
            parameters = self._last_good[key]
        # What an authenticationRef has lost is no error, only left out.
        if missing and not is_current and (last := self._last_good.get(key)) is not None:
            parameters = Parameters(last | parameters, parameters.identity or last.identity)
        self._last_good[key] = parameters
        self._last_good.move_to_end(key)
        if len(self._last_good) > _REMEMBERED_MAX:
            self._last_good.popitem(last=False)
        queue = declaration(trigger.settings).queue_in(parameters)
        if dispatch.dead_letter == queue:
            raise ProblemError("InvalidParameter", "deadLetter must not be the trigger's own queue")
        if dispatch.breaks_order(trigger.settings, queue):  # Its name may have come from a variable.
            raise ProblemError("InvalidParameter", f"orderBy {ORDER_NEEDED}")
        return Route(trigger, parameters, queue, dispatch.dead_letter_of(trigger.settings, queue), packed)

    async def of_payload(self, packed: bytes, namespace: str, uid: str, current: Blueprint | None) -> Route:
        """While the ScaledJob takes from the same queue, its present spec counts: an edit may be the cure."""
        stored = _unpack(packed, namespace, uid)
        if (
            current
            and current.spec.dispatch
            and (not stored or stored.triggers[0].key == current.triggers[0].key)
        ):
            return await self.of_blueprint(current)
        if stored is None:
            raise ProblemError(
                "InvalidParameter", "the payload's Secret doesn't say where its dead letter goes"
            )
        return await self.of_blueprint(stored, is_current=False)


def _pack(blueprint: Blueprint) -> bytes:
    spec, trigger = blueprint.spec, blueprint.spec.triggers[0]
    reads_environment = trigger.authentication_ref or any(key.endswith("FromEnv") for key in trigger.keys)
    containers = [
        {key: each[key] for key in ("name", "env", "envFrom") if key in each}
        for each in spec.job_target_ref["template"]["spec"]["containers"]
        if reads_environment and isinstance(each, dict)
    ]
    names: dict[str, Any] = {
        "triggers": True,
        "dispatch": {"dead_letter", "order_by"},
        "env_source_container_name": True,
    }
    kept = spec.model_dump(include=names, by_alias=True, exclude_defaults=True)
    pod = {"containers": containers or [{}], "serviceAccountName": service_account_of(spec)}
    template = {"template": {"spec": pod}}
    return orjson.dumps(kept | {"jobTargetRef": template})


def _unpack(packed: bytes, namespace: str, uid: str) -> Blueprint | None:
    try:
        spec: Object = dict(orjson.loads(packed))
    except (ValueError, TypeError):
        return None
    _, blueprint = read_scaled_job(
        {"metadata": {"namespace": namespace, "name": "", "uid": uid}, "spec": spec}
    )
    return blueprint if blueprint and blueprint.spec.dispatch else None
