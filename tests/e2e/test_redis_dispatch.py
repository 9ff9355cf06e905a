"""Dispatch on a stream, with `jobtide run` killed in the middle of it."""

from tests.e2e.dispatching import Case
from tests.feeds.feed import new_name
from tests.feeds.redis import reach
from tests.servers.redis import Redis


class StreamEnd:
    def __init__(self, client, metadata):
        self._client, self.name = client, new_name()
        keys = {
            "stream": self.name,
            "consumerGroup": "jobs",
            "payloadField": "body",
            "passwordFromEnv": "KEY",
        }
        self.trigger = {"type": "redis-streams", "metadata": metadata | keys}

    async def send(self, *bodies):
        for body in bodies:
            await self._client.xadd(self.name, {"body": body})

    async def left(self):
        [group] = await self._client.xinfo_groups(self.name)
        return group["pending"] + group["lag"]

    async def dead(self, name=None):
        return [
            (fields[b"body"], fields) for _, fields in await self._client.xrange(f"{self.name}.dead-letter")
        ]

    async def aclose(self):
        await self._client.aclose()


async def test_each_entry_gets_one_job_across_a_kill(running, scaled_jobs, api, namespace, servers):
    client, metadata, secrets = reach(servers[Redis])
    case = Case("stream", StreamEnd(client, metadata), api, namespace, scaled_jobs)
    container = {"name": "w", "image": "w", "env": [{"name": "KEY", "value": secrets["password"]}]}
    pod = {"restartPolicy": "Never", "schedulerName": "none", "containers": [container]}
    bodies = [b"\xff %d" % number for number in range(40)]
    try:
        await case.apply({"template": {"spec": pod}})
        await scaled_jobs.until_reason(case.name, "QueueNotFound")
        await case.end.send(*bodies)
        while case.created < 5:
            scaled_jobs.changed.clear()
            await scaled_jobs.changed.wait()
        await running.kill()
        await running.start("--namespace", namespace)
        jobs = await case.until_jobs(*bodies)
        await case.until_left(0)
        assert case.created == len(bodies)
        await case.finish(jobs[bodies[0]], "Failed")
        assert (await case.until_dead(bodies[0]))[bodies[0]][b"x-jobtide-reason"] == b"Failed"
    finally:
        await running.kill()
        await case.aclose()
