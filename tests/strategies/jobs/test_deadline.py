"""`workDeadline` on reported claims. `scenarios/warm.txt` has the stories with `claimedWhen`."""

import pytest

from jobtide.pipeline.commands import SetDeadline
from jobtide.pipeline.events.reports import ClaimReported
from tests.strategies.jobs.rig import Rig


def deadlines(rig):
    return [(each.name, each.seconds) for each in rig.commands if isinstance(each, SetDeadline)]


@pytest.mark.parametrize("fit_pods_max", [0, 30])
def test_it_goes_to_the_job_that_is_named_and_counts_from_its_start(fit_pods_max):
    rig = Rig(jobs_min=2, work_deadline_s=60.0, fit_pods_max=fit_pods_max)
    for index in (0, 1):
        rig.change_job(index, started_at=rig.now - 100)
        rig.change_pods(index, [0], "Running")
    rig.publish(1)
    rig.take(1)  # which the ledger books on the older
    assert deadlines(rig) == []
    for _ in range(2):
        rig.step(ClaimReported, rig.now, "ns", rig.jobs[1].uid)
    rig.change_pods(1, [0], "Running", conditions=("Ready",))
    assert deadlines(rig) == [(rig.jobs[1].name, 163)]


def test_the_last_pod_to_claim_gets_the_whole_time():
    rig = Rig(work_deadline_s=60.0, fit_pods_max=30, claimed_when="Ready")
    rig.publish(2)
    rig.change_pods(0, [0], "Running", conditions=("Ready",))
    rig.wait(30)
    rig.change_pods(0, [1], "Running", conditions=("Ready",))
    rig.change_pods(0, [0], "Succeeded")
    assert [seconds for _, seconds in deadlines(rig)] == [62, 92]
