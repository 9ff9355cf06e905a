import asyncio

import pytest

from jobtide.connectors.kubernetes.errors import ApiError
from jobtide.connectors.kubernetes.lease import Lease, LeaseLostError, Timing
from jobtide.connectors.kubernetes.resources import CONFIG_MAPS, LEASES
from tests.servers.waiting import eventually

QUICK = Timing(lease_s=3, term_s=2.5, renew_s=0.1, look_s=0.05)


def fit():
    return True


def leads(lease):
    try:
        lease.check()
    except LeaseLostError:
        return False
    return True


async def test_of_five_that_start_together_one_leads_and_a_release_makes_way_for_one_more(client, namespace):
    leases = [Lease(client, namespace, "five", Timing(look_s=0.05)) for _ in range(5)]
    campaigns = [asyncio.create_task(each.acquire(fit)) for each in leases]

    for won in (1, 2):
        await eventually(lambda won=won: sum(each.done() for each in campaigns) >= won, timeout=8)
        await asyncio.sleep(0.3)
        assert sum(each.done() for each in campaigns) == won
        [leader] = filter(leads, leases)
        await leader.release()
        assert not leads(leader)

    for each in campaigns:
        each.cancel()


async def test_a_leader_that_is_cut_off_stops_before_the_standby_begins(
    client, proxied_client, proxy, namespace
):
    first, second = Lease(proxied_client, namespace, "cut", QUICK), Lease(client, namespace, "cut", QUICK)
    await first.acquire(fit)
    keeping = asyncio.create_task(first.keep())

    proxy.freeze()
    await second.acquire(fit)

    assert not leads(first)
    with pytest.raises(LeaseLostError, match=f"lost the Lease {namespace}/cut: .*didn't answer"):
        await keeping


async def test_a_leader_outlasts_an_edit_and_a_deletion_but_not_another_holder(client, api, namespace):
    lease, path = Lease(client, namespace, "kept", Timing(renew_s=0.05)), LEASES.path(namespace, "kept")
    standby = Lease(client, namespace, "kept", Timing(look_s=0.01))
    await lease.acquire(fit)
    keeping, waiting = asyncio.create_task(lease.keep()), asyncio.create_task(standby.acquire(fit))
    await eventually(lambda: standby.problem is None)

    async def renewed_since(before):
        found = (await api.get(LEASES.path(namespace)))["items"]
        return found and found[0]["spec"]["renewTime"] != before["spec"]["renewTime"] and found[0]

    labelled = await api.patch(path, {"metadata": {"labels": {"team": "video"}}})
    renewed = await eventually(lambda: renewed_since(labelled))
    assert renewed["metadata"]["labels"]["team"] == "video"
    await api.delete(path)
    await asyncio.sleep(0.3)
    assert (await eventually(lambda: renewed_since(renewed)))["spec"]["holderIdentity"] == lease.identity
    assert not waiting.done()
    waiting.cancel()

    await api.patch(path, {"spec": {"holderIdentity": "another"}})
    with pytest.raises(LeaseLostError, match="another holds it now"):
        await keeping


async def test_one_that_cannot_watch_never_takes_the_lease(client, api, namespace):
    lease = Lease(client, namespace, "unfit", QUICK)
    campaign = asyncio.create_task(lease.acquire(lambda: False))

    await eventually(lambda: lease.problem is None)
    campaign.cancel()

    assert (await api.get(LEASES.path(namespace)))["items"] == []


async def test_missing_rights_are_named(account, namespace, background):
    lease = Lease(account.client, namespace, "denied", QUICK)

    background(lease.acquire(fit))

    await eventually(lambda: "grant get, create and update on leases" in lease.problem)


async def test_a_write_that_was_waiting_for_its_connection_at_the_terms_end_is_never_sent(
    client, proxied_client, proxy, api, namespace
):
    lease = Lease(client, namespace, "fence")
    await lease.acquire(fit)
    proxied_client.fence = lease.check
    path = CONFIG_MAPS.path(namespace)

    proxy.freeze()
    late = asyncio.create_task(proxied_client.write("POST", path, {"metadata": {"name": "late"}}))
    await eventually(lambda: proxy.accepted)
    await lease.release()
    proxy.thaw()

    with pytest.raises(ApiError):
        await late
    assert (await api.get(path))["items"] == []


async def test_a_claim_that_a_stop_cut_short_is_released(client, api, namespace, monkeypatch):
    lease, write = Lease(client, namespace, "short"), client.urgently

    async def write_and_be_stopped(method, *arguments):
        if method == "GET":
            return await write(method, *arguments)
        monkeypatch.undo()
        await write(method, *arguments)
        raise asyncio.CancelledError

    monkeypatch.setattr(client, "urgently", write_and_be_stopped)
    with pytest.raises(asyncio.CancelledError):
        await lease.acquire(fit)

    await lease.release()

    assert (await api.get(LEASES.path(namespace, "short")))["spec"]["holderIdentity"] == ""
