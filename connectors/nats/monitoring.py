"""Consumers' counts, from `/jsz`. One reply has all of an account's, so their triggers share each request."""

import asyncio
import time
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

import orjson

from jobtide.connectors.hosts import Address, AllowedHosts, understood
from jobtide.connectors.http import HttpError, Sessions, fetch
from jobtide.connectors.keys import Tls
from jobtide.connectors.pool import Kept
from jobtide.connectors.queues import Cause, Measurement, Queue
from jobtide.pipeline.records.problem import ProblemError

TIMEOUT_S = 3.0
_REPLY_BYTES_MAX = 2**24
_BYTES_PER_S = 2**20  # from a server: the larger its replies, the longer the rest between them,
_REST_MAX_S = 5.0  # up to this
_PEERS_MAX = 32
_PEERS_AGE_MAX_S = 10.0

Name = tuple[str, str]  # of a stream, and of its consumer


@dataclass(frozen=True, slots=True)
class _Report:
    asked_at: float
    rests_until: float
    now: str  # by the server's clock
    consumers: dict[Name, Any]
    is_clustered: bool


class Monitoring:
    def __init__(self, address: Address, tls: Tls | None, account: str, allowed: AllowedHosts) -> None:
        self._address, self._account, self._allowed = address, account, allowed
        self._tls, self._sessions = tls.context() if tls else None, Sessions(address, 0)
        self._reports: dict[Address, Kept[_Report]] = {}
        self._peers = Kept(self._ask_for_peers, lambda each: time.monotonic() < each[0] + _PEERS_AGE_MAX_S)

    async def consumer(self, name: Name, last_at: Address | None) -> tuple[Any, str, Address]:
        """Its state, the server's time, and the server. Only the consumer's leader knows what is pending."""
        is_known, began_at = False, time.monotonic()

        async def look_at(address: Address) -> tuple[Any, str, Address] | None:
            nonlocal is_known
            report = await self._report(address, began_at)
            state = report.consumers.get(name)
            is_known |= state is not None
            with self.understood():
                return (state, report.now, address) if state and _leads(state) else None

        if last_at not in (None, self._address):
            with suppress(ProblemError):
                if found := await look_at(last_at):
                    return found
        if found := await look_at(self._address):
            return found
        if (await self._report(self._address, began_at)).is_clustered:
            peers = (await self._peers.get())[1]
            results = await asyncio.gather(*map(look_at, peers), return_exceptions=True)
            if found := next((each for each in results if isinstance(each, tuple)), None):
                return found
            if failure := next((each for each in results if isinstance(each, BaseException)), None):
                raise failure
        consumer = f"consumer {name[1]} of stream {name[0]}"
        if is_known:
            raise ProblemError("QueueUnavailable", f"NATS at {self._address}: no server leads {consumer}")
        raise ProblemError("QueueNotFound", f"NATS at {self._address} has no {consumer} in that account")

    def understood(self) -> AbstractContextManager[None]:
        return understood(f"NATS at {self._address}: what answers isn't its monitoring endpoint")

    async def aclose(self) -> None:
        await self._peers.aclose()
        for kept in self._reports.values():
            await kept.aclose()
        await self._sessions.aclose()

    async def _report(self, address: Address, since: float) -> _Report:
        """One that was asked for no earlier than `since`."""
        if address not in self._reports:
            self._allowed.check(*address)
            self._reports[address] = Kept(partial(self._ask_for_report, address), lambda _: False)
        report = self._reports[address].last
        while report is None or report.asked_at < since:
            report = await self._reports[address].get()
        return report

    async def _ask_for_report(self, address: Address) -> _Report:
        last = self._reports[address].last
        await asyncio.sleep(last.rests_until - time.monotonic() if last else 0)
        asked_at = time.monotonic()
        body = await self._get(address, "jsz", acc=self._account, consumers="true", config="true")
        with self.understood():
            reply = orjson.loads(body)
            if reply.get("disabled"):
                raise ProblemError("QueueNotFound", f"NATS at {address} has JetStream turned off")
            consumers = {
                (stream["name"], consumer["name"]): consumer
                for account in reply.get("account_details") or ()
                if self._account in (account["name"], account["id"])
                for stream in account.get("stream_detail") or ()
                for consumer in stream.get("consumer_detail") or ()
            }
            rest_s = min(len(body) / _BYTES_PER_S, _REST_MAX_S)
            return _Report(asked_at, asked_at + rest_s, reply["now"], consumers, "meta_cluster" in reply)

    async def _ask_for_peers(self) -> tuple[float, list[Address]]:
        """Each is taken to have its monitoring on the same port."""
        body = await self._get(self._address, "varz")
        with self.understood():
            reply = orjson.loads(body)
            urls = reply.get("connect_urls") or reply["cluster"].get("urls") or ()
            hosts = dict.fromkeys(Address.parse(each, 0).host for each in urls[:_PEERS_MAX])
        peers = [Address(host, self._address.port) for host in hosts]
        for gone in self._reports.keys() - {self._address, *peers}:
            self._reports[gone].last = None
        return time.monotonic(), peers

    async def _get(self, address: Address, path: str, **query: str) -> bytes:
        try:
            return await fetch(
                self._sessions.session,
                "GET",
                f"{'https' if self._tls else 'http'}://{address}/{path}",
                timeout_s=TIMEOUT_S,
                bytes_max=_REPLY_BYTES_MAX,
                params=query,
                ssl=self._tls or True,
                server_hostname=self._address.host if self._tls else None,  # Peers are named by number.
            )
        except HttpError as error:
            raise ProblemError(error.reason, f"NATS at {address}: {error}") from None


def _leads(state: Any) -> bool:
    """A server lists the other replicas. So it is the leader if the leader isn't among those."""
    cluster = state.get("cluster") or {}
    replicas = [each["name"] for each in cluster.get("replicas") or ()]
    return not replicas or bool(cluster.get("leader") and cluster["leader"] not in replicas)


class ConsumerQueue(Queue):
    """The server counts a message as unacked until it is delivered again, however long ago its worker died.

    Once the consumer has been silent for its ack wait, all such messages are due, so they count as waiting.
    """

    timeout_s = 20.0

    def __init__(self, monitoring: Monitoring, stream: str, consumer: str) -> None:
        self._monitoring, self._name = monitoring, (stream, consumer)
        self._leader: Address | None = None
        self._first_seen = ""  # stands for the last delivery, which a server forgets when it restarts
        self._last: tuple[int, int] | None = None  # deliveries, and messages that waited
        self._due = self._arrivals = 0

    async def read(self, cause: Cause) -> Measurement:
        state, now, self._leader = await self._monitoring.consumer(self._name, self._leader)
        with self._monitoring.understood():
            counts = state["num_pending"], state["num_ack_pending"], state["delivered"]["consumer_seq"]
            if not all(isinstance(each, int) and each >= 0 for each in counts):
                raise ValueError
            pending, unacked, deliveries = counts
            is_silent = self._is_silent(state, now)
        deliveries_before, ready_before = self._last or (deliveries, 0)
        takes = max(deliveries - deliveries_before, 0)
        self._due = unacked if is_silent else min(max(self._due - takes, 0), unacked)  # They go out first.
        ready = pending + self._due
        # Not the stream's own total, which has the subjects that this consumer leaves out.
        self._arrivals += max(takes + ready - ready_before, 0)
        self._last = deliveries, ready
        return Measurement(ready, unacked=unacked - self._due, arrivals=self._arrivals)

    def _is_silent(self, state: Any, now: str) -> bool:
        """A worker's word that it is still in progress counts as a delivery here."""
        self._first_seen = self._first_seen or now
        config, since = state["config"], state["delivered"].get("last_active") or self._first_seen
        wait_ns: int = max([config.get("ack_wait", 0), *(config.get("backoff") or ())])
        return (datetime.fromisoformat(now) - datetime.fromisoformat(since)).total_seconds() * 1e9 > wait_ns
