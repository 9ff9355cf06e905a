"""Counting while the Pod watch or the broker is out, and afterwards."""

import pytest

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
