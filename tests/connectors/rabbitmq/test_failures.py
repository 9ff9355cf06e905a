import asyncio
import logging
import secrets

import aiormq
import pytest
from yarl import URL

from jobtide.connectors.rabbitmq import broker, connection, problems
from jobtide.connectors.rabbitmq.settings import parse_endpoint
from tests.connectors.watch import connections_count
from tests.servers.waiting import eventually


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(connection, "REQUEST_TIMEOUT_S", 1.0)
    monkeypatch.setattr(connection, "CONNECT_TIMEOUT_S", 1.0)
    monkeypatch.setattr(connection, "GOODBYE_TIMEOUT_S", 0.1)
    monkeypatch.setattr(broker, "TAP_REMOVAL_TIMEOUT_S", 0.1)


async def test_each_refusal_is_named_and_heals_and_no_credential_shows(rabbitmq, queues, watch, user, caplog):
    caplog.set_level(logging.DEBUG)
    queue = await queues.declare()
    watched = watch(queue, **user.login)
    problem = await watched.fails("AuthenticationFailed")
    assert f"127.0.0.1:{rabbitmq.port}" in problem.message

    user.create()
    assert "vhost '/'" in (await watched.fails("VhostNotAllowed")).message

    user.permit()
    await watched.reads(ready=0)
    assert len(watched.problems) == 2
    shown = caplog.text + repr(watched.events)
    assert user.username not in shown and user.login["password"][-8:] not in shown


async def test_a_wrong_password_disturbs_no_other_credential(rabbitmq, queues, watch):
    queue = await queues.declare()
    wrong, right = watch(queue, host=str(URL(rabbitmq.url).with_password("wrong"))), watch(queue)
    await wrong.fails("AuthenticationFailed")
    await queues.publish(queue)
    await right.reads(ready=1)
    assert (wrong.readings, right.problems) == ([], [])


async def test_a_vhost_is_taken_as_written(rabbitmq, watch, user, put):
    put("vhosts/a%2Fb%20c", {})
    user.create()
    user.permit("a/b c")
    watched = watch("absent", host=f"amqp://127.0.0.1:{rabbitmq.port}/a%2Fb%20c", **user.login)
    assert "vhost 'a/b c'" in (await watched.fails("QueueNotFound")).message


async def test_a_missing_queue_is_never_zero_and_disturbs_no_neighbour(queues, watch, proxy):
    name = f"late-{secrets.token_hex(4)}"
    present = await queues.declare(exchange=True)
    missing, neighbour = watch(name, host=proxy.url), watch(present, host=proxy.url)
    assert name in (await missing.fails("QueueNotFound")).message
    await neighbour.reads(arrivals=0)
    missing.monitor.measure(closely=True)
    await queues.publish(present)
    await neighbour.reads(ready=1, arrivals=1)
    assert len(missing.events) == 1

    await queues.declare(name=name)
    await missing.reads(ready=0)
    await queues.delete(name)
    await missing.fails("QueueNotFound")
    assert (neighbour.problems, proxy.accepted) == ([], 1)


def test_a_refused_reading_names_the_permission_and_not_the_user():
    """The test broker's release lets anybody declare passively, so this error is made here."""
    error = aiormq.ChannelAccessRefused("ACCESS_REFUSED - access to queue 'work' refused for user 'hunter2'")
    problem = problems.of_queue(parse_endpoint({"host": "amqp://localhost"}), "work", error)
    assert problem.reason == "AccessRefused"
    assert "configure" in problem.message and "hunter2" not in problem.message


async def test_another_connections_exclusive_queue_is_unavailable(watch, channel):
    declared = await channel.queue_declare(exclusive=True)
    assert "exclusive" in (await watch(declared.queue).fails("QueueUnavailable")).message


async def test_channel_numbers_outlast_any_number_of_errors(queues, watch, proxy, monkeypatch):
    numbered = connection.Channels.__init__

    def with_few_numbers(self, opened):
        opened.connection_tune.channel_max = 12
        numbered(self, opened)

    monkeypatch.setattr(connection.Channels, "__init__", with_few_numbers)
    neighbour = watch(await queues.declare(), host=proxy.url)
    for missing in [watch(f"absent-{number}", host=proxy.url) for number in range(60)]:
        await missing.fails("QueueNotFound")
    await neighbour.measured()
    assert (neighbour.problems, proxy.accepted) == ([], 1)


async def test_an_unreachable_broker_is_reported_once_and_read_when_it_is_back(queues, watch, proxy):
    queue = await queues.declare()
    await proxy.down()
    first = watch(queue, host=proxy.url)
    problem = await first.fails("BrokerUnreachable")
    assert f"127.0.0.1:{proxy.port}" in problem.message and "refused" in problem.message
    second = watch(queue, host=proxy.url)
    assert second.events == []
    await asyncio.sleep(0.4)
    assert first.problems == second.problems == [problem]

    await proxy.up()
    await first.reads(ready=0)
    await second.reads(ready=0)


async def test_a_frozen_broker_delays_no_other_and_leaves_no_socket(queues, watch, proxy, impatient):
    queue = await queues.declare()
    frozen, other = watch(queue, host=proxy.url), watch(queue)
    await frozen.reads(ready=0)
    proxy.freeze()
    await queues.publish(queue)
    await other.reads(ready=1)
    assert "doesn't answer" in (await frozen.fails("BrokerUnreachable")).message
    await eventually(lambda: proxy.accepted >= 3)  # so a handshake has timed out as well

    proxy.thaw()
    await frozen.reads(ready=1)
    await eventually(lambda: proxy.connections == 1)


async def test_closing_does_not_wait_for_a_frozen_broker(queues, watch, proxy, connector, impatient):
    queue = await queues.declare(exchange=True)
    await watch(queue, host=proxy.url).reads(ready=0)
    proxy.freeze()
    watch(queue, host=proxy.url, vhostName="still-connecting")
    await eventually(lambda: proxy.accepted == 2)
    await asyncio.wait_for(connector.aclose(), 10)
    proxy.thaw()
    await eventually(lambda: proxy.connections == 0)


async def test_a_connection_closed_by_the_broker_is_opened_again(rabbitmq, queues, watch, user):
    user.create()
    user.permit()
    watched = watch(await queues.declare(), **user.login)
    await watched.reads(ready=0)
    rabbitmq.manage("DELETE", f"connections/username/{user.username}")
    await eventually(lambda: watched.problems)
    await watched.reads(ready=0)
    assert "CONNECTION_FORCED" in watched.problems[0].message


async def test_the_management_port_is_not_a_broker(rabbitmq, watch, impatient):
    watched = watch("any", host=rabbitmq.management_url.replace("http", "amqp"))
    await watched.fails("BrokerUnreachable")


async def test_one_connection_is_shared_stays_one_and_goes_with_its_last_monitor(
    queues, watch, proxy, connector
):
    queue = await queues.declare(exchange=True)
    watches = [watch(queue, host=proxy.url + vhost) for vhost in ("", "/", "%2F") * 10]
    for cuts in range(3):
        for watched in watches:
            await watched.reads(arrivals=0)
        assert (connections_count(connector), proxy.connections, proxy.accepted) == (1, 1, 1 + cuts)
        await proxy.cut()
        await eventually(lambda cuts=cuts: len(watches[0].problems) > cuts)

    for watched in watches[1:]:
        watched.monitor.close()
        watched.monitor.close()
    counts = [len(watched.events) for watched in watches]
    await watches[0].measured()
    await watches[0].reads(arrivals=0)
    assert len(watches[0].events) > counts[0]
    assert [len(watched.events) for watched in watches[1:]] == counts[1:]
    watches[0].monitor.close()
    await eventually(lambda: proxy.connections == 0)
