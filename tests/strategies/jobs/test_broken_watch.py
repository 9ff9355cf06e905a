"""A take that is seen while the Pod watch is broken."""

import pytest

from pipeline.events.cluster import PodWatchChanged
from tests.strategies.jobs.rig import Rig


@pytest.mark.parametrize(("shown_after_s", "jobs"), [(1, 2), (4.5, 1)], ids=["its own", "a stranger's"])
def test_it_waits_for_the_watch_to_show_whose_it_was(shown_after_s, jobs):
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
