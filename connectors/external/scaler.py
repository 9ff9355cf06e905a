"""Asking an external scaler: for its target now and then, and at each reading for its value and activity."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from grpclib import GRPCError, Status
from grpclib.client import Channel, Stream
from grpclib.config import Configuration
from grpclib.const import Cardinality

from jobtide.connectors.external.settings import ExternalSettings
from jobtide.connectors.hosts import Address, network_failure
from jobtide.connectors.keys import Tls
from jobtide.connectors.numbers import as_number
from jobtide.connectors.queues import Cause, Context, Measurement, Queue
from jobtide.connectors.rates import Budget, Pace
from jobtide.pipeline.records.problem import ProblemError

# The messages of KEDA's service `externalscaler.ExternalScaler`, as they are on the wire.
# Fields are numbered from 1, and `[]` marks a repeated one. A map is the same as its repeated entries.
_FIELDS = {
    "Entry": {"key": "string", "value": "string"},
    "Reference": {"name": "string", "namespace": "string", "metadata": "Entry[]"},
    "Activity": {"is_active": "bool"},
    "Metric": {"name": "string", "whole": "int64", "real": "double"},  # a target, or a value
    "Metrics": {"metrics": "Metric[]"},
    "Question": {"reference": "Reference", "metric": "string"},
}

TIMEOUT_S = 4.0
_MESSAGE_BYTES_MAX = 2**16
_TARGET_AGE_MAX_S = 60.0
_STREAMS_MAX = 100  # on a connection: servers commonly allow no more
_PUSHING = "StreamIsActive"
_REASONS = {
    Status.UNAUTHENTICATED: "AuthenticationFailed",
    Status.PERMISSION_DENIED: "AccessRefused",
    Status.NOT_FOUND: "QueueNotFound",
}


def _build() -> dict[str, Any]:
    file, pool = FileDescriptorProto(name="scaler.proto", syntax="proto3"), descriptor_pool.DescriptorPool()
    for name, fields in _FIELDS.items():
        message = file.message_type.add(name=name)
        for number, (field_name, kind) in enumerate(fields.items(), 1):
            field = message.field.add(name=field_name, number=number)
            field.label = field.LABEL_REPEATED if kind.endswith("[]") else field.LABEL_OPTIONAL
            if kind.islower():
                field.type = FieldDescriptorProto.Type.Value(f"TYPE_{kind.upper()}")
            else:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{kind.removesuffix('[]')}"
    pool.Add(file)
    return {name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in _FIELDS}


Reference, Activity, Metrics, Question = map(
    _build().__getitem__, ("Reference", "Activity", "Metrics", "Question")
)


class Scaler:
    """One connection for all calls, and further ones for the pushes, which hold a stream each."""

    def __init__(self, address: Address, tls: Tls | None) -> None:
        self.title, self._address = f"The scaler at {address}", address
        self._tls = tls.context() if tls else None
        if self._tls:
            self._tls.set_alpn_protocols(["h2"])
        self._calls = self._channel()
        self._answered_at = 0.0
        self._pushes: dict[Channel, int] = {}  # with their streams

    def _channel(self) -> Channel:
        window = Configuration(http2_stream_window_size=_MESSAGE_BYTES_MAX)
        return Channel(*self._address, ssl=self._tls, config=window)

    async def call(self, method: str, request: Any, reply_type: Any) -> Any:
        began_at = time.monotonic()
        try:
            async with (
                asyncio.timeout(TIMEOUT_S),
                self._stream(self._calls, method, request, reply_type) as stream,
            ):
                reply = await stream.recv_message()
                await stream.recv_trailing_metadata()
        except TimeoutError:
            if self._answered_at < began_at:  # The connection may be dead, and nothing else would find out.
                self._answered_at = time.monotonic()
                self._calls.close()
            raise ProblemError("BrokerUnreachable", f"{self.title}: it doesn't answer {method}") from None
        self._answered_at = time.monotonic()
        if reply is None:
            raise ProblemError("ScalerFailed", f"{self.title}: its answer to {method} is empty")
        return reply

    async def pushes(self, reference: Any) -> AsyncIterator[None]:
        channel = (
            next((it for it, count in self._pushes.items() if count < _STREAMS_MAX), None) or self._channel()
        )
        self._pushes[channel] = self._pushes.get(channel, 0) + 1
        try:
            async with self._stream(channel, _PUSHING, reference, Activity) as stream:
                yield
                async for _ in stream:
                    yield
                    await asyncio.sleep(0)  # It may push without end.
        finally:
            self._pushes[channel] -= 1

    async def aclose(self) -> None:
        for channel in (self._calls, *self._pushes):
            channel.close()

    @asynccontextmanager
    async def _stream(
        self, channel: Channel, method: str, request: Any, reply_type: Any
    ) -> AsyncIterator[Stream[Any, Any]]:
        path = f"/externalscaler.ExternalScaler/{method}"
        cardinality = Cardinality.UNARY_STREAM if method == _PUSHING else Cardinality.UNARY_UNARY
        try:
            async with channel.request(path, cardinality, type(request), reply_type) as stream:
                await stream.send_message(request, end=True)
                _bound(stream)
                yield stream
        except Exception as error:  # On junk, grpclib raises nearly anything.
            if isinstance(error, GRPCError):  # Its words may repeat the metadata, and so a credential.
                reason = _REASONS.get(error.status, "ScalerFailed")
                cause = f"it answered {method} with {error.status.name}"
            elif isinstance(error, OverflowError):
                reason, cause = "BrokerUnreachable", "its answer is too long"
            else:
                unknown = ("BrokerUnreachable", "the connection was lost, or what answers isn't a scaler")
                reason, cause = network_failure(error) or unknown
            raise ProblemError(reason, f"{self.title}: {cause}") from None


def _bound(stream: Stream[Any, Any]) -> None:
    """grpclib has no limit on a message, and no public way to learn the length that one announces."""
    receive = stream._stream.recv_data

    async def receive_within_bound(size: int) -> bytes:
        if size > _MESSAGE_BYTES_MAX:
            raise OverflowError
        return await receive(size)

    stream._stream.recv_data = receive_within_bound  # type: ignore[method-assign]


class ScalerQueue(Queue):
    # Many scalers push on a timer, or only when they turn active, so a push is no reason to ask less often.
    pace = pace_with_bell = Pace(least_s=0.02, cost=2)

    def __init__(self, settings: ExternalSettings, context: Context) -> None:
        address, tls = settings.locate(context.parameters)
        metadata = settings.scaler_metadata(context.parameters)
        context.allowed.check(*address)
        self._settings, self._scaler = settings, context.share(Scaler, address, tls)
        self.budget = context.share(Budget, address)
        entries = [{"key": key, "value": value} for key, value in metadata.items()]
        self._reference = Reference(name=context.name, namespace=context.namespace, metadata=entries)
        self._question: Any = None
        self._target, self._target_until = 1.0, -math.inf

    async def read(self, cause: Cause) -> Measurement:
        call, title = self._scaler.call, self._scaler.title
        if time.monotonic() >= self._target_until:
            specs = (await call("GetMetricSpec", self._reference, Metrics)).metrics
            self._target = as_number(_number(specs[0]) if specs else 0, f"{title}: its target")
            if self._target <= 0:
                raise ProblemError("ScalerFailed", f"{title}: GetMetricSpec gives no target above 0")
            self._question = Question(reference=self._reference, metric=specs[0].name)
            self._target_until = time.monotonic() + _TARGET_AGE_MAX_S
        # In KEDA's order, since a scaler may work out its activity from the value that it last gave.
        metrics = (await call("GetMetrics", self._question, Metrics)).metrics
        is_active = (await call("IsActive", self._reference, Activity)).is_active
        if is_active and not metrics:
            raise ProblemError("NotANumber", f"{title}: it is active, and GetMetrics gives no value")
        value = sum(map(_number, metrics)) if is_active else 0.0
        # No message is split.
        target = self._target if self._settings.gives_level else max(self._target, 1.0)
        return self._settings.measurement(value / target, f"{title}: its value")

    def listen(self) -> AsyncIterator[None] | None:
        return self._scaler.pushes(self._reference) if self._settings.PUSHES else None


def _number(metric: Any) -> float:
    return float(metric.real or metric.whole)
