"""How soon jobtide scales again after each fault.

One `jobtide run`, with `--record` and `--decisions` on both brokers, serves five ScaledJobs: a tapped queue,
the default exchange, Kafka, and dispatch on each broker. Each fault of `tests/faults/table.py` is held for
`HOLD_S` after it has shown. The moment that the service is back, a message is sent to each ScaledJob. The
figure is the time until all five have a Job for every message so far. A Job too many fails the run.
"""

import logging
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

from bench.figures import Figure
from tests.faults.rig import Rig
from tests.faults.table import FAULTS, trial
from tests.servers.kafka import Kafka
from tests.servers.kubernetes import Cluster
from tests.servers.rabbitmq import RabbitMQ

HOLD_S = 15.0  # long enough for every pause between retries to reach its longest
FREEZE_S = 45.0  # past every heartbeat and time-out
TARGET_S = 10


async def measure() -> AsyncIterator[Figure]:
    for library in ("aiokafka", "aiormq"):  # our own publishers lose their brokers too
        logging.getLogger(library).setLevel(logging.CRITICAL)
    with (
        Cluster(frugal=False) as cluster,
        RabbitMQ() as rabbitmq,
        Kafka() as kafka,
        tempfile.TemporaryDirectory() as scratch,
    ):
        async with Rig(cluster, rabbitmq, kafka, Path(scratch)) as rig:
            for name, fault in FAULTS.items():
                seconds = await trial(rig, fault, hold_s=FREEZE_S if "frozen" in name else HOLD_S)
                yield Figure(f"Scaling again: {name}", seconds, "s", at_most=TARGET_S)
            await rig.finish()
