"""Asking an external scaler: for its target now and then, and at each reading for its value and activity."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from grpclib import GRPCError, Status
from grpclib.client import Channel, Stream
from grpclib.config import Configuration
from grpclib.const import Cardinality

from jobtide.connectors.external.messages import Activity, Metrics, Question, Reference
from jobtide.connectors.hosts import Address, network_failure
from jobtide.connectors.keys import Tls
from jobtide.connectors.numbers import as_number
from jobtide.connectors.queues import Cause, Context, Measurement, Queue
from jobtide.connectors.rates import Budget, Pace
from jobtide.pipeline.records.problem import ProblemError

if TYPE_CHECKING:
    from jobtide.connectors.external.settings import ExternalSettings

TIMEOUT_S = 4.0
_MESSAGE_BYTES_MAX = 2**16
_TARGET_AGE_MAX_S = 60.0
_STREAMS_MAX = 100  # on a connection: servers commonly allow no more
_REASONS = {
    Status.UNAUTHENTICATED: "AuthenticationFailed",
    Status.PERMISSION_DENIED: "AccessRefused",
    Status.NOT_FOUND: "QueueNotFound",
}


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
            async with asyncio.timeout(TIMEOUT_S):
                async with self._stream(
                    self._calls, method, Cardinality.UNARY_UNARY, request, reply_type
                ) as stream:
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
            async with self._stream(
                channel, "StreamIsActive", Cardinality.UNARY_STREAM, reference, Activity
            ) as stream:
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
        self, channel: Channel, method: str, cardinality: Cardinality, request: Any, reply_type: Any
    ) -> AsyncIterator[Stream[Any, Any]]:
        path = f"/externalscaler.ExternalScaler/{method}"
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

    def __init__(
        self,
        settings: "ExternalSettings",
        address: Address,
        tls: Tls | None,
        metadata: Mapping[str, str],
        context: Context,
    ) -> None:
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
        target = (
            self._target if self._settings.gives_level else max(self._target, 1.0)
        )  # No message is split.
        return self._settings.measurement(value / target, f"{title}: its value")

    def listen(self) -> AsyncIterator[None] | None:
        return self._scaler.pushes(self._reference) if self._settings.PUSHES else None


def _number(metric: Any) -> float:
    return float(metric.real or metric.whole)
