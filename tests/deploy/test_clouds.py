"""Dispatch from the clouds' queues, with the rights that the chart grants on request."""

# ruff: noqa: F401, F811 (fixtures of the end-to-end tests)

import asyncio
from contextlib import aclosing

import pytest
from aiohttp import web

from tests import commands
from tests.e2e.conftest import scaled_jobs
from tests.e2e.dispatching import Case
from tests.feeds.clouds import Sqs, open_azure, sqs_proxy
from tests.servers.api import ApiError
from tests.servers.clouds import ElasticMQ
from tests.servers.token_service import token_service
from tests.servers.waiting import eventually

ROLE = "arn:aws:iam::1:role/workers"


class End:
    def __init__(self, feed, **fields):
        self.trigger = {"type": feed.type, "metadata": feed.metadata, **fields}

    async def aclose(self):
        pass


async def test_dispatch_as_the_jobs_service_account(scaled_jobs, release, api, namespace, cluster, servers):
    core = f"/api/v1/namespaces/{namespace}"
    await api.post(
        f"{core}/serviceaccounts",
        {"metadata": {"name": "worker", "annotations": {"eks.amazonaws.com/role-arn": ROLE}}},
    )
    pod = {"restartPolicy": "Never", "schedulerName": "none", "serviceAccountName": "worker"}
    job = {"template": {"spec": pod | {"containers": [{"name": "w", "image": "w"}]}}}

    async def fail_and_redrive(case, failing):
        await case.finish(failing, "Failed")

        async def is_sent_back():
            arguments = ("redrive", case.name, "-n", namespace, f"--aws-sts-url={sts.url}")
            result = await asyncio.to_thread(commands.jobtide, *arguments, KUBECONFIG=str(cluster.kubeconfig))
            assert result.stdout.startswith("Sent 1 of 1 "), result
            return True

        await eventually(is_sent_back, 40, 1)

    async def in_order(feed):
        async with aclosing(
            Case("fifo", End(feed, podIdentity={"provider": "aws"}), api, namespace, scaled_jobs)
        ) as case:
            await case.apply(job, dispatch={"orderBy": "key"})
            for body in (b"a1", b"a2", b"b1"):
                await feed.send(body, MessageGroupId=body[:1].decode())
            jobs = await case.until_jobs(b"a1", b"b1")
            await scaled_jobs.settles_at("fifo", 2, quiet_s=1)
            await fail_and_redrive(case, jobs[b"b1"])
            await scaled_jobs.settles_at("fifo", 3, quiet_s=0.2)
            await case.finish(jobs[b"a1"], "Succeeded")
            await scaled_jobs.settles_at("fifo", 4, quiet_s=0.2)
            # What the open poll brings after a pause goes back.
            await scaled_jobs.patch("fifo", metadata={"annotations": {"jobtide.dev/paused": "true"}})
            await asyncio.sleep(1)
            await feed.send(b"c1", MessageGroupId="c")
            await scaled_jobs.settles_at("fifo", 4, quiet_s=1)
            assert (await eventually(feed.take))[0] == b"c1"

    async def from_azure(feed):
        await api.post(f"{core}/secrets", {"metadata": {"name": "storage"}, "stringData": feed.secrets})
        end = End(feed, secretTargetRef=[{"parameter": "connection", "name": "storage", "key": "connection"}])
        async with aclosing(Case("azure", end, api, namespace, scaled_jobs)) as case:
            await case.apply(job)
            for body in (b"good", b"bad"):
                await feed.send(body)
            await fail_and_redrive(case, (await case.until_jobs(b"good", b"bad"))[b"bad"])
            await scaled_jobs.settles_at("azure", 3, quiet_s=0.2)
            await case.until_jobs(b"good", b"bad")

    def refuse_strangers(request, body):
        return None if sts.role_of(request, body) == ROLE else web.Response(status=403)

    async with (
        token_service(api) as sts,
        Sqs(servers[ElasticMQ].url) as sqs,
        sqs_proxy(sqs, on_request=refuse_strangers) as url,
        open_azure(servers) as new_azure_feed,
    ):
        sts.trusts[ROLE] = f"system:serviceaccount:{namespace}:worker"
        values = {
            "namespaces": [namespace],
            "dispatch": {"enabled": True},
            "extraArgs": [f"--aws-sts-url={sts.url}"],
        }
        await release.install(**values)
        async with release.account() as account:
            with pytest.raises(ApiError, match=r"^403"):
                await account.post(f"{core}/serviceaccounts/worker/token", {"spec": {}})
        await release.install(**values, podIdentity={"enabled": True})
        await release.start()
        await asyncio.gather(
            in_order(await sqs.new_feed(fifo=True, endpoint=url)), from_azure(await new_azure_feed())
        )
        assert await release.pod.stop() == 0
    assert [each.partition(":")[0] for each in release.complaints] == ["Dead-lettered a message"] * 2
