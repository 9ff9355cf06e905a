"""The faults, and the trial that each is put to.

A fault is a context manager. It is entered once the fault is in force and has shown, and the service is back
when it has been left. It begins with two messages in each lane: one is being worked on, and one waits for
the Job that it has.
"""

import asyncio
import resource
import secrets
import time
from contextlib import asynccontextmanager
from functools import partial

from jobtide.strategies.jobs.count.ledger import HOLD_S
from tests.e2e.scaled_jobs import is_finished
from tests.faults.lanes import Lane
from tests.faults.rig import PIPE_BYTES

SERVE = (Lane.publish, Lane.until_served)


async def trial(rig, fault, hold_s=0.0):
    """Returns the seconds from the service's return until every lane has a Job for a message sent then."""
    await rig.on_each(Lane.publish, *SERVE, Lane.start_worker, Lane.until_noticed)
    async with fault(rig):
        await asyncio.sleep(hold_s)
    back_at = time.monotonic()
    await rig.on_each(*SERVE)
    recovery_s = time.monotonic() - back_at
    await rig.on_each(Lane.work_off)
    while rig.afterwards:
        await rig.afterwards.pop()()
    for lane in rig.lanes:
        lane.check()
    assert rig.jobtide.process.returncode is None
    return recovery_s


@asynccontextmanager
async def _out_of_service(server, how):
    if how == "frozen":
        begin, end = server.freeze, server.thaw
    else:
        begin, end = partial(server.stop, cleanly=how == "restarted"), server.start_again
    await asyncio.to_thread(begin)
    try:
        yield
    finally:
        await asyncio.to_thread(end)


@asynccontextmanager
async def broker_out(rig, *, broker, how):
    # No wait for their Jobs: these are on their way through jobtide when the broker goes.
    await rig.on_each(Lane.publish, broker=broker)
    async with _out_of_service(getattr(rig, broker), how):
        await rig.on_each(*SERVE, broker="kafka" if broker == "rabbitmq" else "rabbitmq")
        await rig.scaled_jobs.until_reason("probed" if broker == "rabbitmq" else "kafka", "BrokerUnreachable")
        yield


@asynccontextmanager
async def memory_alarm(rig):
    """Nobody can publish during one, so a pause keeps some messages back for it."""
    dispatching = next(lane for lane in rig.lanes if lane.name == "amqp-dispatch")
    dead_letters = await rig.takers.declare(name=f"{dispatching.source.queue.name}.dead-letter")

    async def pause(lane, value):
        await rig.scaled_jobs.patch(lane.name, metadata={"annotations": {"jobtide.dev/paused": value}})

        async def is_in_force():
            conditions = (await rig.scaled_jobs.status(lane.name))["conditions"]
            return any(each["reason"] == "Paused" for each in conditions) == bool(value)

        await rig.until(is_in_force)

    await rig.on_each(partial(pause, value="true"), Lane.publish, broker="rabbitmq")
    before = len(await rig.heard_on_rabbitmq())
    await asyncio.to_thread(rig.rabbitmq.set_memory_alarm, True)
    try:
        await dispatching.end_worker("Failed")
        await asyncio.gather(
            rig.until_logged("memory or disk alarm"),
            rig.on_each(partial(pause, value=None), broker="rabbitmq"),
        )
        await rig.on_each(Lane.until_served)
        await rig.on_each(*SERVE, broker="kafka")
        yield
    finally:
        await asyncio.to_thread(rig.rabbitmq.set_memory_alarm, False)

    async def each_came_once():
        await rig.until(rig.is_at_rest)
        heard = (await rig.heard_on_rabbitmq())[before:]
        assert (await rig.takers.depth(dead_letters), len(heard)) == (1, len(set(heard)))

    rig.afterwards.append(each_came_once)


@asynccontextmanager
async def api_server_out(rig, *, how):
    async with _out_of_service(rig.cluster, how):
        await rig.on_each(Lane.publish)
        await rig.until(partial(_is_unready, rig))
        yield


async def _is_unready(rig):
    return (await rig.jobtide.get("/readyz"))[0] == 503


@asynccontextmanager
async def _switched_on(proxy, switch):
    setattr(proxy, switch, True)
    try:
        yield
    finally:
        setattr(proxy, switch, False)


@asynccontextmanager
async def throttling(rig):
    async with _switched_on(rig.proxy, "throttles"):
        rig.proxy.cut_watches()
        await rig.on_each(Lane.publish)
        await rig.until(partial(_is_unready, rig))
        await rig.until(lambda: rig.proxy.counts["throttled"] > 10)
        yield


@asynccontextmanager
async def watches_cut(rig, *, expire):
    """Unseen, one Job of each lane ends and is deleted, and another starts and takes its message."""

    async def end_and_delete(lane):
        job = await lane.end_worker()

        async def has_ended():
            return is_finished(await rig.api.get(job))

        await rig.until(has_ended)
        await rig.api.delete(job, propagationPolicy="Background")

    expired = rig.proxy.counts["expired"]
    async with _switched_on(rig.proxy, "refuses_watches"):
        rig.proxy.cut_watches()
        await rig.until(partial(_is_unready, rig))
        await rig.on_each(end_and_delete, Lane.start_worker, Lane.until_noticed)
        await asyncio.sleep(HOLD_S + 0.5)  # as long as a take waits for its pod to be seen running
        yield
        if expire:
            rig.proxy.expire_watches()
    if expire:  # those on ScaledJobs, Jobs and pods
        rig.afterwards.append(partial(rig.until, lambda: rig.proxy.counts["expired"] >= expired + 3))


@asynccontextmanager
async def lost_replies(rig):
    lost = rig.proxy.counts["lost"]
    async with _switched_on(rig.proxy, "loses_creates"):
        await rig.on_each(*SERVE)
        # A dispatched Job's Secret is one more.
        creates = sum(1 + lane.dispatches for lane in rig.lanes)
        await rig.until(lambda: rig.proxy.counts["lost"] >= lost + creates)
        yield


@asynccontextmanager
async def rotated_token(rig):
    """The old one is revoked before the new one is written."""
    rig.proxy.token = secrets.token_hex(8)
    rig.proxy.cut_watches()
    await rig.on_each(Lane.publish)
    await rig.until_logged("rejects the credentials")
    yield
    rig.proxy.token_file.write_text(rig.proxy.token)


@asynccontextmanager
async def rotated_secret(rig):
    """The old password is revoked, with its connections, before the new one is written."""
    password = rig.new_password()
    rig.rabbitmq.manage("DELETE", f"connections/username/{rig.user}")
    await rig.scaled_jobs.until_reason("probed", "AuthenticationFailed")
    await rig.on_each(Lane.publish)
    yield
    await rig.write_secret(password)


@asynccontextmanager
async def full_disk(rig):
    """By a limit on the size of the process's files. As on a full disk, a write gets part of the way."""
    pid, unlimited = rig.jobtide.process.pid, resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (rig.record.stat().st_size + 100, unlimited[1]))

    async def has_shown():
        return (await rig.jobtide.metric("jobtide_stream_up", by="stream"))["record"] == 0

    await rig.on_each(*SERVE)
    await rig.until(has_shown)
    yield
    resource.prlimit(pid, resource.RLIMIT_FSIZE, unlimited)


@asynccontextmanager
async def stalled_subscriber(rig):
    """Its queue is full, and makes the broker refuse each decision. The other subscriber hears each once."""
    full = await rig.subscribe(**{"x-max-length": 0, "x-overflow": "reject-publish"})
    before = len(await rig.heard_on_rabbitmq())
    await asyncio.gather(rig.until_logged("refused a message"), rig.on_each(*SERVE, *SERVE))
    yield
    heard = (await rig.heard_on_rabbitmq())[before:]
    assert len(heard) == len(set(heard)) > 0
    await rig.takers.delete(full)


@asynccontextmanager
async def blocked_stderr(rig):
    rig.jobtide.read_log(False)
    before = rig.jobtide.log_file.stat().st_size
    await rig.on_each(*SERVE * 4)
    yield
    rig.jobtide.read_log(True)
    rig.afterwards.append(
        partial(rig.until, lambda: rig.jobtide.log_file.stat().st_size > before + PIPE_BYTES)
    )


FAULTS = {
    "RabbitMQ killed": partial(broker_out, broker="rabbitmq", how="killed"),
    "RabbitMQ frozen": partial(broker_out, broker="rabbitmq", how="frozen"),
    "RabbitMQ restarted": partial(broker_out, broker="rabbitmq", how="restarted"),
    "RabbitMQ memory alarm": memory_alarm,
    "Kafka killed": partial(broker_out, broker="kafka", how="killed"),
    "Kafka frozen": partial(broker_out, broker="kafka", how="frozen"),
    "Kafka restarted": partial(broker_out, broker="kafka", how="restarted"),
    "Secret rotated": rotated_secret,
    "token rotated": rotated_token,
    "disk full": full_disk,
    "subscriber stalled": stalled_subscriber,
    "standard error blocked": blocked_stderr,
    "API server answering 429": throttling,
    "watches cut": partial(watches_cut, expire=False),
    "watches expired": partial(watches_cut, expire=True),
    "replies to creates lost": lost_replies,
    # Last, since the cluster's own controllers are slow to come back after it.
    "API server restarted": partial(api_server_out, how="killed"),
}
