"""Runs many cases at once, each with a ScaledJob and a queue of its own."""

import asyncio
import traceback
from dataclasses import dataclass

from tests.e2e.scaled_jobs import ScaledJobs, rabbit_trigger
from tests.servers.api import Api
from tests.servers.queues import Queue, Queues
from tests.servers.waiting import eventually
from tests.servers.worker import Worker


@dataclass
class Stage:
    """What one case has. Its `kubelet` is anything with `records`: the stand-in, or a real node's logs."""

    name: str
    queue: Queue
    api: Api
    scaled_jobs: ScaledJobs
    url: str
    queues: Queues
    kubelet: object

    def job_spec(self, image="worker:1", **behaviour):
        return Worker(self.queue.name, **behaviour).job_spec(image)

    async def apply(self, job_spec, trigger=None, **spec):
        trigger = trigger or rabbit_trigger(self.url, self.queue)
        await self.scaled_jobs.apply(self.name, job_spec, trigger, **spec)
        if trigger["type"] == "rabbitmq":
            await self.scaled_jobs.until_status(self.name, waiting=0)

    async def edit(self, job_spec):
        await self.scaled_jobs.patch(self.name, spec={"jobTargetRef": job_spec})

    async def publish(self, count=1, **fields):
        await self.queues.publish(self.queue, count, **fields)

    @property
    def created(self):
        return self.scaled_jobs.created(self.name)

    @property
    def pods(self):
        return [each for each in self.kubelet.records if each.queue == self.queue.name]

    @property
    def taken(self):
        """How many different messages."""
        return len({each.body for each in self.pods if each.body})

    @property
    def served(self):
        return sum(each.outcome == "succeeded" for each in self.pods)

    async def jobs(self):
        """By name, without those that are being deleted."""
        jobs = await self.scaled_jobs.jobs(self.name)
        return {
            each["metadata"]["name"]: each for each in jobs if "deletionTimestamp" not in each["metadata"]
        }

    async def status(self):
        return await self.scaled_jobs.status(self.name)

    async def ready(self):
        return next(each for each in (await self.status())["conditions"] if each["type"] == "Ready")

    async def until(self, figure, at_least, within_s):
        def reached():
            assert getattr(self, figure) >= at_least, f"{figure}: {getattr(self, figure)} of {at_least}"
            return True

        await eventually(reached, within_s, 0.2)

    async def until_ready(self, status, within_s, reasons=None):
        async def matches():
            ready = await self.ready()
            assert ready["status"] == status and (reasons is None or ready["reason"] in reasons), ready
            return ready

        return await eventually(matches, within_s, 0.5)

    async def until_said(self, *words, within_s):
        """In one condition of the status."""

        async def is_said():
            conditions = (await self.status()).get("conditions", ())
            assert any(all(word in each.get("message", "") for word in words) for each in conditions), (
                conditions
            )
            return True

        await eventually(is_said, within_s, 0.5)


async def run_cases(cases, api, scaled_jobs, rabbitmq, queues, kubelet, *, apart_s=0.3):
    """`cases` has a coroutine function for each name. Each runs to its end, and all failures are told."""

    async def run(turn, name):
        await asyncio.sleep(turn * apart_s)
        queue = await queues.declare(exchange="tapped" in name)
        stage = Stage(name, queue, api, scaled_jobs, rabbitmq.url, queues, kubelet)
        try:
            await cases[name](stage)
        except AssertionError:
            failure = traceback.format_exc(chain=False)
            return f"--- {name}, after {stage.created} Jobs\n{failure}{await stage.status()}"

    failures = await asyncio.gather(*(run(*each) for each in enumerate(cases)))
    if any(failures):
        raise AssertionError("\n".join(filter(None, failures)))
