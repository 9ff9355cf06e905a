"""What every trigger type and mailbox must do, tried against its real server."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from itertools import pairwise

from jobtide.connectors.hosts import AllowedHosts, HostPattern
from jobtide.connectors.mailbox import OUR_HEADERS, REASON_HEADER, Delivery, Mailbox, Message
from jobtide.connectors.poller import Poller
from jobtide.connectors.pool import Pool
from jobtide.connectors.queues import Context, Reporter, TriggerType
from jobtide.pipeline.events import Event
from jobtide.pipeline.events.queues import QueueFailed, QueueRead, Reading
from jobtide.pipeline.records.problem import ProblemError
from jobtide.pipeline.specs.trigger import Evidence, Source

Publish = Callable[[bytes], Awaitable[object]]
Ack = Callable[[], Awaitable[object]]

_BODIES = (b"first", b"second \xff\x00", b"third")
_TEXTS = (b"first", 'second <é & "€">\n'.encode(), b"third")
_SILENCE_S = 0.5  # that a take which waits for messages is given to find none
# As many as a failed Job's letter has.
_WHY = {REASON_HEADER: "Conformance"} | {f"{OUR_HEADERS}note-{number}": "text" for number in range(8)}
_NO_HOST = AllowedHosts((HostPattern("nowhere.invalid", None),))


async def check_trigger(
    declared: type[TriggerType],
    keys: Mapping[str, str],
    *,
    publish: Publish | None = None,
    take: Callable[[], Awaitable[Ack]] | None = None,
    broken: Sequence[Mapping[str, str]] = (),
    connects: bool = True,
    binary: bool = True,
    within_s: float = 20.0,
) -> None:
    """Raises `AssertionError` for the first rule that the type breaks.

    `keys` are the metadata and parameters of an empty queue. `take` takes one message as a worker would, and
    returns what acks it. A type that gives a level needs neither it nor `publish`. Each of `broken` changes
    some keys so that no reading is possible. A type that `connects` must heed `--allow-host`. Without
    `binary`, every body is text.
    """
    settings, parameters = _split(declared, keys)
    evidence = settings.evidence(parameters)
    _require(evidence in declared.EVIDENCE, "evidence() must be a part of EVIDENCE")
    _require(bool(settings.queue) and settings.target > 0, "it needs a queue name, and a target above 0")
    _require(settings.gives_level == (Evidence.LEVEL in evidence), "gives_level must agree with its evidence")
    tasks = asyncio.all_tasks()
    async with _watching(settings, parameters, within_s, AllowedHosts()) as watch:
        await watch.until("an empty queue must read 0", lambda it: it.ready == 0 and _carried(it) == evidence)
        if not settings.gives_level:
            if publish is None or take is None:
                raise AssertionError("give publish and take")
            await _check_counts(watch, evidence, publish, take, _BODIES if binary else _TEXTS)
        await watch.measured()
        totals = [each.arrivals for each in watch.readings if each.arrivals is not None]
        _require(all(a <= b for a, b in pairwise(totals)), "arrivals must never fall")
        _require(all(_carried(each) in evidence for each in watch.readings), "it gives undeclared evidence")
    for change in broken:
        await _check_fails(*_split(declared, {**keys, **change}), AllowedHosts(), within_s)
    if connects:
        reason = await _check_fails(settings, parameters, _NO_HOST, within_s)
        _require(reason == "HostNotAllowed", "it must check each address with context.allowed")
    package = declared.__module__.rpartition(".")[0] or declared.__module__
    left = [each for each in asyncio.all_tasks() - tasks if _module_of(each).startswith(package)]
    _require(not left, f"it must end its tasks when it is closed: {left}")


async def _check_counts(
    watch: "_Watch",
    evidence: Evidence,
    publish: Publish,
    take: Callable[[], Awaitable[Ack]],
    bodies: Sequence[bytes],
) -> None:
    start, count = watch.readings[-1].arrivals or 0, len(bodies)

    def shows(ready: int, unacked: int) -> Callable[[Reading], bool]:
        arrivals = start + count if Evidence.ARRIVALS in evidence else None
        wanted = (evidence, ready, unacked if Evidence.IN_FLIGHT in evidence else None, arrivals)
        return lambda it: (_carried(it), it.ready, it.unacked, it.arrivals) == wanted

    for body in bodies:
        await publish(body)
    await watch.until(f"{count} messages must show unasked, with {evidence}", shows(count, 0))
    for ready in reversed(range(count)):
        _require((await watch.measured()).ready == ready + 1, "reading must take no message")
        ack = await take()
        if Evidence.IN_FLIGHT in evidence:
            await watch.until("a message that a worker holds is unacked, and not ready", shows(ready, 1))
        await ack()
        await watch.until("an acked message must no longer count, but as an arrival", shows(ready, 0))


async def _check_fails(
    settings: TriggerType, parameters: Mapping[str, str], allowed: AllowedHosts, within_s: float
) -> str:
    try:
        async with _watching(settings, parameters, within_s, allowed) as watch:
            await watch.wait("a queue that can't be read must fail", lambda: bool(watch.events))
            first = watch.events[0]
            _require(isinstance(first, QueueFailed), f"it must fail, and never read as a number: {first}")
            assert isinstance(first, QueueFailed)
            problem = first.problem
    except ProblemError as error:
        problem = error.problem
    _require(problem.reason != "InternalError", "a failure must be a ProblemError that names the cause")
    for name, value in parameters.items():
        is_secret = Source.METADATA not in settings.parameter_sources[name]
        _require(not (is_secret and value in problem.message), f"a failure must not show {name}")
    return problem.reason


async def check_mailbox(
    declared: type[TriggerType],
    keys: Mapping[str, str],
    *,
    publish: Publish,
    dead_letter: str,
    binary: bool = True,
    within_s: float = 20.0,
) -> None:
    """Raises `AssertionError` likewise. The queue is empty, and the queue `dead_letter` doesn't exist."""
    _require(declared.DISPATCHES, "a type with a mailbox must set DISPATCHES")
    settings, parameters = _split(declared, keys)
    settings.check_dead_letter(dead_letter)
    bodies = _BODIES if binary else _TEXTS

    @asynccontextmanager
    async def opened() -> AsyncIterator[Mailbox]:
        async with aclosing(Pool()) as pool:
            context = Context(parameters, AllowedHosts(), pool, dispatched=True)
            async with aclosing(settings.mailbox(context)) as mailbox:
                yield mailbox

    async def take(mailbox: Mailbox, count: int, rule: str) -> list[Delivery]:
        taken: list[Delivery] = []
        until = time.monotonic() + within_s
        while len(taken) < count and time.monotonic() < until:
            taken += await mailbox.take(count - len(taken), ())
            await asyncio.sleep(0.01)
        _require(len(taken) == count, f"{rule}: {count} were asked for, and {len(taken)} came")
        return taken

    async def is_empty(mailbox: Mailbox) -> bool:
        """A take that waits is cancelled, which must cost no later message."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_SILENCE_S if declared.LONG_POLLS else None):
                return await mailbox.take(1, ()) == []
        return True

    async with opened() as mailbox:
        _require(await is_empty(mailbox), "an empty queue must give nothing")
        letters, count = await mailbox.open_dead_letters(dead_letter)
        await letters.aclose()
        _require(count == 0, "a missing queue has no dead letters")
        mailbox.describe(Message(b"", b"\xff junk"))
        for body in bodies:
            await publish(body)
        taken = await take(mailbox, 1, "it gives no more than is asked")
        taken += await take(mailbox, len(bodies) - 1, "it gives what waits")
        _require(sorted(each.message.body for each in taken) == sorted(bodies), "bodies must be unchanged")
        _require(len({each.key for each in taken}) == len(taken), "each message needs a key of its own")
        acked, requeued, held = taken
        await acked.ack()
        await requeued.requeue()
        [again] = await take(mailbox, 1, "a requeued message must come again")
        _require(again.key == requeued.key, "a message must come again under its key")
        await mailbox.dead_letter(dead_letter, again.message, _WHY)
        await again.ack()
    async with opened() as mailbox:
        [again] = await take(mailbox, 1, "what wasn't acked must come again after a close")
        _require(again.key == held.key, "only what wasn't acked may come again, and under its key")
        await again.ack()
        _require(await is_empty(mailbox), "an acked message must not come again")
        letters, count = await mailbox.open_dead_letters(dead_letter)
        async with aclosing(letters):
            _require(count == 1, f"one dead letter waits, not {count}")
            [letter] = await take(letters, 1, "a dead letter can be taken")
            said = letters.describe(letter.message).headers
            _require(_WHY.items() <= said.items(), f"a dead letter must say why it is one, not {said}")
            await mailbox.send_back(letter.message)
            await letter.ack()
        [again] = await take(mailbox, 1, "a letter that is sent back must come again")
        _require(again.message.body == requeued.message.body, "it must come back unchanged")
        _require(REASON_HEADER not in mailbox.describe(again.message).headers, "and without our headers")
        await again.ack()


class _Watch:
    def __init__(
        self, poller: Poller, settings: TriggerType, parameters: Mapping[str, str], within_s: float
    ) -> None:
        self.events: list[Event] = []
        self._within_s = within_s
        reporter = Reporter(self.events.append, time.time, "default", "conformance", settings.queue)
        self._monitor = poller.monitor(settings, parameters, reporter)

    @property
    def readings(self) -> list[Reading]:
        return [each.reading for each in self.events if isinstance(each, QueueRead)]

    async def wait(self, rule: str, holds: Callable[[], bool]) -> None:
        until = time.monotonic() + self._within_s
        while not holds():
            _require(time.monotonic() < until, f"{rule}; the last report was {self.events[-1:]}")
            await asyncio.sleep(0.01)

    async def until(self, rule: str, holds: Callable[[Reading], bool]) -> None:
        await self.wait(rule, lambda: any(map(holds, self.readings[-1:])))

    async def measured(self) -> Reading:
        before = len(self.readings)
        self._monitor.measure(closely=False)
        await self.wait("a reading that is asked for must come", lambda: len(self.readings) > before)
        return self.readings[-1]


@asynccontextmanager
async def _watching(
    settings: TriggerType, parameters: Mapping[str, str], within_s: float, allowed: AllowedHosts
) -> AsyncIterator[_Watch]:
    async with aclosing(Poller(allowed)) as poller:
        yield _Watch(poller, settings, parameters, within_s)


def _split(declared: type[TriggerType], keys: Mapping[str, str]) -> tuple[TriggerType, dict[str, str]]:
    settings = declared.model_validate(keys)
    return settings, {name: keys[name] for name in settings.parameter_sources if name in keys}


def _carried(reading: Reading) -> Evidence:
    if reading.level:
        return Evidence.LEVEL
    fields = {
        Evidence.ARRIVALS: reading.arrivals is not None,
        Evidence.IN_FLIGHT: reading.unacked is not None,
        Evidence.PARTITIONS: reading.partitions is not None,
        Evidence.STALE: reading.stale,
    }
    return Evidence(sum(each.value for each, is_there in fields.items() if is_there))


def _module_of(task: asyncio.Task[object]) -> str:
    return "".join(frame.f_globals["__name__"] for frame in task.get_stack(limit=1))


def _require(holds: bool, rule: str) -> None:
    if not holds:
        raise AssertionError(rule)
