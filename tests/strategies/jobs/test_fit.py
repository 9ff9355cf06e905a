"""`parallelismMode: fit`."""

import pytest

from jobtide.pipeline.records.scaled_job import TriggerRecord
from tests.strategies.jobs.rig import Rig


def fit(**rules):
    return Rig(fit_pods_max=30, **rules)


def working(pods, **rules):
    rig = fit(**rules)
    rig.publish(pods)
    rig.change_pods(0, range(pods), "Running")
    rig.take(pods)
    rig.wait(2)
    return rig


def test_jobs_are_cut_to_the_work():
    rig = fit()
    rig.publish(1)
    rig.publish(40)
    rig.wait(3600)
    assert rig.sizes == [1, 30, 10]


def test_each_pod_takes_the_value():
    rig = fit(capacity=5, triggers=(TriggerRecord("q", "rabbitmq", "work", 5.0),))
    rig.publish(11)
    rig.publish(4)
    assert rig.sizes == [3]


def test_a_burst_is_gathered_but_a_stream_is_not_kept_waiting():
    burst, stream = fit(), fit()
    for _ in range(40):
        burst.publish(1, wait_s=0.01)
    burst.wait(1)
    for _ in range(12):
        stream.publish(1, wait_s=0.19)
    assert (burst.sizes, stream.sizes) == ([30, 10], [6, 6])


def test_the_maximum_counts_jobs():
    rig = fit(jobs_max=2)
    rig.publish(100)
    assert (rig.sizes, rig.decisions[-1].data["reason"]) == ([30, 30], "AtMaximum")


@pytest.mark.parametrize(("buffer", "sizes"), [(False, [1, 1, 3]), (True, [1, 1, 3, 1, 1])])
def test_warm_jobs_have_one_pod(buffer, sizes):
    rig = fit(jobs_min=2, buffer=buffer)
    rig.publish(5)
    assert rig.sizes == sizes


def test_pods_that_wait_for_a_node_keep_their_room_when_others_succeed():
    rig = fit()
    rig.publish(10)
    rig.change_pods(0, range(10), "Pending")
    rig.change_pods(0, range(3), "Running")
    rig.take(3)
    rig.change_pods(0, range(3), "Succeeded")
    rig.wait(3600)
    rig.restart()
    rig.publish(1)
    assert rig.sizes == [10, 1]


def test_only_the_room_of_running_pods_is_written_off():
    rig = fit()
    rig.publish(10)
    rig.change_pods(0, range(2), "Running")
    rig.wait(302)
    assert rig.sizes == [10, 2]


def test_a_failed_pod_gives_back_its_own_room_only():
    rig = working(5)
    rig.change_pods(0, [0], "Failed")
    rig.publish(3)  # its own message, and two more
    rig.change_pods(0, [5], "Running")
    rig.take(1)
    rig.wait(60)
    assert rig.sizes == [5, 2]


def test_a_failed_job_backs_off_for_each_pod_that_had_not_succeeded():
    rig = working(5)
    rig.change_pods(0, [0, 1], "Succeeded")
    rig.change_job(0, failure="BackoffLimitExceeded")
    rig.publish(4, wait_s=0.5)
    assert rig.sizes == [5, 1]
    rig.change_job(0, ended="Failed")
    rig.wait(2)
    assert rig.sizes == [5, 1, 3]


def test_a_restart_finds_the_size_and_the_claims():
    rig = working(5)
    rig.publish(7)
    rig.restart()
    rig.publish(2)
    assert rig.sizes == [5, 7, 2]


def test_pods_that_succeeded_and_were_collected_have_no_room_after_a_restart():
    rig = working(5)
    rig.pods = dict(list(rig.pods.items())[:2])
    rig.change_job(0, succeeded_pods=3)
    rig.restart()
    rig.publish(2)
    assert rig.sizes == [5, 2]


def test_a_job_is_withdrawn_only_if_all_its_pods_can_be_spared():
    rig = fit()
    rig.publish(35)
    rig.take(20)
    rig.wait(60)
    assert [each.data["jobs"] for each in rig.decided("jobs.delete")] == [[rig.jobs[1].name]]


def test_a_job_is_not_idle_while_one_of_its_pods_works():
    rig = fit(claimed_when="Ready")
    rig.publish(2)
    rig.change_pods(0, [0], "Running", conditions=("Ready",))
    rig.change_pods(0, [1], "Running")
    rig.take(2)
    rig.wait(3600)
    assert not rig.decided("jobs.delete")


def test_the_mode_can_be_changed_under_running_jobs():
    rig = working(5)
    rig.publish(1)
    rig.edit(fit_pods_max=0)
    rig.publish(2)
    rig.edit(fit_pods_max=30)
    rig.publish(4)
    assert rig.sizes == [5, 1, 1, 1, 4]


def test_a_change_of_mode_writes_off_no_job_that_has_just_started():
    rig = Rig()
    rig.publish(1, wait_s=400)
    rig.change_pods(0, [0], "Running")
    rig.edit(fit_pods_max=3)
    rig.wait(3)
    assert len(rig.jobs) == 1


@pytest.mark.parametrize("waiting", [0, 1])
def test_a_dispatched_job_has_its_work_after_an_edit_to_fit(waiting):
    rig = Rig(claimed_when="Ready")
    rig.add_job("dispatched", dispatched_by="worker")
    rig.edit(fit_pods_max=30)
    rig.change_pods(0, [0], "Running")
    rig.publish(waiting, wait_s=60)
    assert (rig.decided("jobs.delete"), len(rig.jobs)) == ([], 1 + waiting)


@pytest.mark.parametrize("fit_pods_max", [0, 30])
def test_pending_dispatched_jobs_make_no_other_surplus(fit_pods_max):
    rig = Rig(fit_pods_max=fit_pods_max)
    rig.add_job("dispatched", dispatched_by="worker")
    rig.publish(1, wait_s=60)
    assert (rig.decided("jobs.delete"), len(rig.jobs)) == ([], 2)
