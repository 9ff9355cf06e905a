"""One connection to one broker, opened when it is needed and again after it is lost."""

import asyncio
import math
import time
from typing import Any

from jobtide.connectors.hosts import Address
from jobtide.connectors.kafka import problems
from jobtide.connectors.kafka.dialer import Connection, Dialer
from jobtide.pipeline.records.problem import Problem, ProblemError

TIMEOUT_S = 5.0
# A broker answers one request at a time on a connection. The rest wait here, where no clock runs for them.
IN_FLIGHT_MAX = 4
# However many callers there are, a broker gets one attempt in this time.
REDIAL_AFTER_S = 0.5


class Line:
    def __init__(self, dialer: Dialer, address: Address) -> None:
        self._dialer, self._address = dialer, address
        self._connection: Connection = None
        self._dialing: asyncio.Task[Problem | None] | None = None
        self._dialed_at = -math.inf
        self._slots = asyncio.Semaphore(IN_FLIGHT_MAX)
        self._is_closed = False

    @property
    def is_open(self) -> bool:
        return self._connection is not None and bool(self._connection.connected())

    async def open(self) -> None:
        if self.is_open:
            return
        if self._is_closed:
            raise self._closed()
        dialing = self._dialing
        if dialing is None or (dialing.done() and time.monotonic() >= self._dialed_at + REDIAL_AFTER_S):
            dialing = self._dialing = asyncio.create_task(self._dial())
        # Unlike awaiting it, this leaves the attempt to the other callers if this one is cancelled.
        await asyncio.wait([dialing])
        if dialing.cancelled():
            raise self._closed()
        if problem := dialing.result():
            raise ProblemError(problem.reason, problem.message)

    async def ask(self, request: object, *, wait_s: float = 0.0) -> Any:
        """`wait_s` is how long the request lets the broker take. Any failure is a `ProblemError`."""
        async with self._slots:
            await self.open()
            connection = self._connection
            try:
                async with asyncio.timeout(wait_s + TIMEOUT_S):
                    return await connection.send(request)
            except Exception as error:
                connection.close(exc=error)  # The requests behind this one fail with the same cause.
                raise problems.of_connection(self._address, error) from None

    def close(self) -> None:
        """For good: nobody would close a connection that a straggling task opened afterwards."""
        self._is_closed = True
        if self._dialing:
            self._dialing.cancel()
        if self._connection:
            self._connection.close()

    def _closed(self) -> ProblemError:
        return ProblemError("BrokerUnreachable", f"Kafka at {self._address}: the client was closed")

    async def _dial(self) -> Problem | None:
        try:
            self._connection = await self._dialer.connect(self._address)
        except ProblemError as error:
            return error.problem
        finally:
            self._dialed_at = time.monotonic()
        return None
