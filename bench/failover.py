"""From a leader's end to the first Job that its standby makes."""

import asyncio
import random
import signal
from collections import defaultdict
from collections.abc import AsyncIterator

from bench.feeds import rabbit_feed
from bench.figures import Figure
from bench.rig import running_rig
from bench.stand import Stand
from jobtide.connectors.kubernetes.lease import Timing
from tests.e2e.process import Jobtide
from tests.servers.queues import Queues

_TARGETS_S = {signal.SIGTERM: 3, signal.SIGKILL: 16}


async def measure(stand: Stand) -> AsyncIterator[Figure]:
    rounds, times_s = stand.size(5, quick=1), defaultdict(list)
    async with (
        Queues(stand.rabbitmq.url) as queues,
        running_rig(stand, "--leader-elect") as rig,
        Jobtide(stand.cluster.kubeconfig, rig.jobtide.log_file.with_name("standby"), forked=False) as standby,
    ):
        leader, feed = rig.jobtide, await rabbit_feed(stand, queues, tapped=True)
        await rig.serve(feed)
        for end in [*_TARGETS_S] * rounds:
            await standby.start("--namespace", rig.namespace, "--leader-elect")
            await asyncio.sleep(random.uniform(0, Timing().renew_s))  # anywhere between two renewals
            leader.process.send_signal(end)
            times_s[end].append(await rig.time_to_job_ms(feed) / 1000)
            await leader.process.wait()
            leader, standby = standby, leader
        await asyncio.sleep(2)
        assert rig.scaled_jobs.created(feed.name) == len(_TARGETS_S) * rounds, "a Job was doubled"
    for end, times in times_s.items():
        note = f"the slowest of {rounds}"
        yield Figure(f"After {end.name}", max(times), "s", at_most=_TARGETS_S[end], note=note, samples=times)
