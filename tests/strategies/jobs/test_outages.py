"""Counting while the Pod watch or the broker is out, and afterwards."""

import pytest

from jobtide.pipeline.commands import WriteStatus
from jobtide.pipeline.events.cluster import PodWatchChanged
from jobtide.pipeline.events.queues import QueueFailed
from jobtide.pipeline.records.problem import Problem
from tests.strategies.jobs.rig import Rig


@pytest.mark.parametrize(("shown_after_s", "jobs"), [(1, 2), (4.5, 1)], ids=["its own", "a stranger's"])
def test_a_take_waits_for_the_watch_to_show_whose_it_was(shown_after_s, jobs):
    rig = Rig()
    rig.publish(1)
    rig.step(PodWatchChanged, True)
    rig.take(1)
    rig.wait(2.5)
    rig.step(PodWatchChanged, False)
    rig.wait(shown_after_s)
    rig.change_pods(0, [0], "Running")

    rig.publish(1)
    assert len(rig.jobs) == jobs


@pytest.mark.parametrize(("takes", "jobs"), [(0, 5), (1, 4)], ids=["in doubt", "every Job has taken"])
def test_a_slow_boot_gets_a_spare_only_while_an_outage_may_have_hidden_a_take(takes, jobs):
    rig = Rig()
    rig.publish(1)
    rig.change_pods(0, [0], "Running")
    rig.wait(5)
    rig.take(1)
    rig.publish(3)
    rig.change_pods(1, [0], "Running")
    rig.step(QueueFailed, "uid", "q", Problem("BrokerUnreachable", "no reply"))
    rig.publish(0, wait_s=4)
    rig.take(takes)

    rig.change_pods(2, [0], "Running")
    rig.wait(8)
    assert len(rig.jobs) == jobs


@pytest.mark.parametrize(("messages", "jobs"), [(0, 1), (1, 3)])
def test_a_start_that_cannot_be_seen_is_given_up_only_for_a_waiting_message(messages, jobs):
    rig = Rig(jobs_min=1, buffer=True, claim_timeout_s=30)
    rig.change_pods(0, [0], "Pending", node="node")
    rig.step(PodWatchChanged, True)
    rig.publish(messages, wait_s=40)
    assert len(rig.jobs) == jobs

    rig.step(PodWatchChanged, False)
    rig.wait(5)
    assert len(rig.jobs) == messages + 2


@pytest.mark.parametrize(("taken", "reason"), [(3, "Ready"), (0, "JobsFailing")])
def test_jobs_are_not_blamed_for_takes_that_a_late_watch_left_without_an_owner(taken, reason):
    rig = Rig()
    rig.publish(4)
    rig.take(taken)
    rig.wait(20)
    for index in range(3):
        rig.change_pods(index, [0], "Running")
        rig.change_pods(index, [0], "Succeeded")
        rig.change_job(index, ended="Complete")
    rig.wait(15)
    status = [each.status for each in rig.commands if isinstance(each, WriteStatus)][-1]
    assert status["conditions"][0]["reason"] == reason
