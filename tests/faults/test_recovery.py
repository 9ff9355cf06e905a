"""After each fault the same process scales again, with no Job doubled and no message stranded."""

import pytest

from tests.faults.rig import Rig
from tests.faults.table import FAULTS, trial

GROUPS = {
    "rabbitmq": [name for name in FAULTS if name.startswith("RabbitMQ")],
    "kafka": [name for name in FAULTS if name.startswith("Kafka")],
}
GROUPS["cluster and outputs"] = [name for name in FAULTS if not name.startswith(("RabbitMQ", "Kafka"))]


@pytest.mark.timeout(400)
@pytest.mark.parametrize("group", GROUPS)
async def test_one_process_outlasts_the_faults(group, cluster, rabbitmq, kafka, tmp_path):
    async with Rig(cluster, rabbitmq, kafka, tmp_path) as rig:
        for name in GROUPS[group]:
            print(name)
            await trial(rig, FAULTS[name])
        await rig.finish()
