"""The cases that CI runs under the stand-in kubelet, with real containers and the built image."""

import pytest

from tests.e2e.pod_cases import CRASHES, FAULTS_SHOWN, POISON, STARTS
from tests.e2e.stage import run_cases

# A few at a time, since each container costs a Python's start.
GROUPS = {"starts": STARTS, "crashes": CRASHES, "poison": POISON, "faults_shown": FAULTS_SHOWN}


@pytest.mark.parametrize("group", GROUPS)
async def test_pods_that_misbehave(group, api, scaled_jobs, rabbitmq, queues, kubelet):
    await run_cases(GROUPS[group], api, scaled_jobs, rabbitmq, queues, kubelet, apart_s=3)
