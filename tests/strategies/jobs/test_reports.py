"""Depth, pods and claims that come through a broker."""

from dataclasses import replace

import pytest

from jobtide.pipeline.commands import CreateJob, DeleteJob, WriteStatus
from jobtide.pipeline.engine import Engine
from jobtide.pipeline.events.cluster import JobChanged, Listed, ScaledJobChanged
from jobtide.pipeline.events.process import CommandEnded, Tick
from jobtide.pipeline.events.queues import Partitions, QueueRead, Reading
from jobtide.pipeline.events.reports import ClaimReported, DepthReported, PodReported
from jobtide.pipeline.records.scaled_job import Rules, SavedStatus, ScaledJobRecord, TriggerRecord
from jobtide.pipeline.records.workload import JobRecord
from jobtide.pipeline.store.reports import UNMATCHED_MAX
from jobtide.pipeline.store.store import Store
from jobtide.strategies.jobs import job_stages
from jobtide.strategies.jobs.naming import name_prefix
from jobtide.strategies.jobs.report.health import verdict_of, warning_of


class Run:
    """The API server accepts every Job at once. Each method returns how many have been made so far."""

    def __init__(self, *, pod_watch=False, reported=True, keys=("key",), early=(), saved=None, **rules):
        triggers = tuple(TriggerRecord(key, "event", "work", 1.0, reported=reported) for key in keys)
        self.record = ScaledJobRecord(
            "ns", "worker", "uid", rules=Rules(triggers, "t", **rules), saved=saved or SavedStatus()
        )
        self.engine = Engine(job_stages(), Store(pod_watch=pod_watch))
        self.now, self.jobs, self.deletes = 100.0, [], []
        for event in (*early, ScaledJobChanged(self.now, self.record)):
            self.send(event)
        for kind in ("scaledjobs", "jobs", "pods"):
            self.send(Listed(self.now, kind))

    def send(self, event):
        for command in self.engine.step(event).commands:
            if isinstance(command, CreateJob):
                self.jobs.append(JobRecord("ns", command.name, f"uid-{len(self.jobs) + 1}", "uid", "t"))
                self.send(JobChanged(self.now, self.jobs[-1]))
            if isinstance(command, WriteStatus):
                self.status = command.status
            self.deletes += [command] * isinstance(command, DeleteJob)
            self.send(CommandEnded(self.now, "uid", command.id, "done"))
        return len(self.jobs)

    def wait(self, seconds=0.01):
        end = self.now + seconds
        while self.engine.next_wake is not None and self.engine.next_wake <= end:
            self.now = self.engine.next_wake
            self.send(Tick(self.now))
        self.now = end
        return len(self.jobs)

    def depth(self, ready, age_s=0, namespace="ns", **more):
        self.wait()
        return self.send(DepthReported(self.now, self.now - age_s, namespace, "work", ready, **more))

    def pod(self, number, phase, age_s=0, **more):
        self.wait()
        job = f"{name_prefix(self.record)}{number}"
        return self.send(PodReported(self.now, self.now - age_s, "ns", job, job, job, phase, **more))

    def claim(self, number, age_s=0, namespace="ns"):
        self.wait()
        return self.send(ClaimReported(self.now, self.now - age_s, namespace, f"uid-{number}"))

    def lag(self, ready, lagging, usable=4, even=False, held=False, key="key"):
        self.wait()
        partitions = Partitions(lagging, usable, even, held) if usable else None
        return self.send(
            QueueRead(self.now, "uid", key, Reading(self.now, ready, gap_s=0.01, partitions=partitions))
        )

    @property
    def state(self):
        return self.engine.store.scaled_jobs["uid"]


def test_repeated_older_and_foreign_depths_change_nothing():
    run = Run()
    assert [run.depth(4), run.depth(4), run.depth(9, age_s=5), run.depth(9, namespace="other")] == [4] * 4


def test_a_depth_that_came_before_its_scaled_job_counts():
    assert len(Run(early=[DepthReported(99.0, 99.0, "ns", "work", 2)]).jobs) == 2


def test_the_minimum_needs_no_depth():
    assert len(Run(jobs_min=2).jobs) == 2


def test_a_rise_in_unacked_is_a_take_that_an_arrival_hid():
    run = Run()
    run.depth(1, unacked=0)
    run.pod(1, "Running")
    assert run.depth(1, unacked=1) == 2


def test_a_stale_depth_is_not_set_against_a_job_that_has_ended():
    run = Run()
    run.depth(2)
    for number in (1, 2):
        run.pod(number, "Running")
        run.pod(number, "Succeeded")
    assert [run.wait(60), run.depth(0), run.wait(600), run.depth(1)] == [2, 2, 2, 3]


def test_a_depth_that_is_never_sent_again_is_unknown():
    run = Run()
    run.depth(1)
    run.pod(1, "Running")
    run.pod(1, "Succeeded")
    run.wait(29)
    assert (run.state.waiting, verdict_of(run.state)) == (1, None)
    run.wait(2)
    assert (run.state.waiting, verdict_of(run.state).reason, run.wait(3600)) == (None, "DepthStale", 1)
    assert (run.depth(1), run.state.waiting, verdict_of(run.state)) == (2, 1, None)


def test_a_running_total_shows_the_take_that_an_arrival_hid():
    run = Run()
    run.depth(1, published=1)
    run.pod(1, "Running")
    assert [run.depth(1, published=1), run.depth(1, published=2), run.depth(1, published=2)] == [1, 2, 2]


def test_a_running_total_that_begins_anew_is_no_take():
    run = Run()
    run.depth(2, published=70)
    run.pod(1, "Running")
    assert [run.depth(2, published=0), run.depth(3, published=1), run.wait(20)] == [2, 3, 3]


def test_one_stray_claim_does_not_change_the_counting_for_good():
    run = Run()
    run.depth(2)
    for number in (1, 2):
        run.pod(number, "Running")
    run.claim(1)
    run.depth(1)
    run.wait(2)
    assert run.status["counting"] == "Exact"
    run.depth(0)
    run.wait(12)
    assert run.status["counting"] == "Estimated"


def test_a_claim_and_its_fall_count_once_in_either_order():
    run = Run()
    run.depth(3)
    for number in (1, 2, 3):
        run.pod(number, "Running")
    steps = [run.claim(3), run.claim(3), run.wait(10), run.depth(2), run.depth(1), run.claim(2), run.wait(10)]
    assert steps == [3] * 7
    assert [*run.state.ledger.room] == [run.jobs[0].name]
    assert run.depth(2) == 4


def test_a_claim_counts_in_its_own_namespace_and_for_its_own_attempt_only():
    run = Run()
    run.depth(1)
    run.pod(1, "Running")
    run.claim(1, namespace="other")
    run.pod(1, "Running", restarts=1)
    run.claim(1, age_s=0.015)
    assert run.state.ledger.room_total == 1
    run.claim(1)
    assert run.state.ledger.room_total == 0


def test_a_claim_may_come_before_its_job():
    run = Run()
    run.claim(1)
    run.depth(1)
    assert run.state.ledger.room_total == 0


def test_a_late_report_brings_no_pod_back():
    run = Run()
    run.depth(1)
    run.pod(1, "Running", deleted=True)
    run.pod(1, "Running", age_s=5)
    assert run.state.pending == 1


def test_the_pod_watch_wins():
    run = Run(pod_watch=True)
    run.depth(1)
    run.pod(1, "Succeeded")
    assert (run.state.pending, run.state.ledger.room_total) == (1, 1)


@pytest.mark.parametrize("pod_watch", [True, False])
def test_nothing_is_deleted_on_a_report_alone(pod_watch):
    run = Run(pod_watch=pod_watch, claimed_when="Ready")
    run.depth(3)
    run.pod(1, "Pending")
    run.pod(2, "Running")
    run.depth(0)
    run.wait(3600)
    assert run.deletes == []


def test_claims_outlast_a_restart_without_a_pod_watch():
    prefix = name_prefix(ScaledJobRecord("ns", "worker", "uid"))
    jobs = [
        JobChanged(99.0, JobRecord("ns", f"{prefix}{n}", f"old-{n}", "uid", "t", active_pods=1))
        for n in (1, 2)
    ]
    assert Run(early=jobs, saved=SavedStatus(2, ((2, 2),))).depth(2) == 1


def test_reports_that_match_nothing_are_bounded():
    run = Run()
    depth, pod = (
        DepthReported(100.0, 100.0, "ns", "", 1),
        PodReported(100.0, 100.0, "ns", "p", "u", "", "Running"),
    )
    for name in map(str, range(UNMATCHED_MAX + 50)):
        for event in (
            replace(depth, queue=name),
            replace(pod, job=name),
            ClaimReported(100.0, 100.0, "ns", name),
        ):
            run.send(event)
    store = run.engine.store
    assert len(store.depths) == len(store.strays) == len(store.early_claims) == UNMATCHED_MAX


def test_partitions_with_lag_bound_the_jobs_even_as_workers_commit():
    run = Run(reported=False)
    assert run.lag(10, 2) == 2
    run.pod(1, "Running")
    run.pod(2, "Running")
    assert [run.lag(8, 2), run.lag(4, 2), run.wait(600), run.lag(5, 3)] == [2, 2, 2, 3]


def test_a_job_that_has_emptied_its_partition_holds_no_other_back():
    run = Run(reported=False)
    run.lag(1, 1)
    run.pod(1, "Running")
    assert [run.lag(0, 0), run.lag(1, 1), run.lag(2, 1)] == [1, 2, 2]


@pytest.mark.parametrize("first", ["commit", "end"])
def test_long_work_gets_no_spare_job_whichever_of_anothers_commit_and_end_is_seen_first(first):
    run = Run(reported=False)
    run.lag(2, 2)
    run.pod(1, "Running")
    run.pod(2, "Running")
    run.wait(1000)
    if first == "commit":
        run.lag(1, 1)
    run.pod(1, "Succeeded")
    assert [run.lag(1, 1), run.wait(1000), run.lag(1, 1)] == [2, 2, 2]


def test_the_successor_of_a_job_starts_when_its_pod_has_ended():
    run = Run(reported=False)
    run.lag(3, 1, usable=1)
    run.pod(1, "Running")
    assert [run.lag(2, 1, usable=1), run.pod(1, "Succeeded"), run.lag(2, 1, usable=1)] == [1, 1, 2]


@pytest.mark.parametrize("commits", [False, True])
@pytest.mark.parametrize("first_usable", [4, 0], ids=["two topics", "a plain queue and a topic"])
def test_the_partitions_of_two_triggers_add_up(first_usable, commits):
    run = Run(reported=False, keys=("key", "other"), combination="sum")
    assert [run.lag(0, 0, key="other"), run.lag(4, 4, first_usable)] == [0, 4]
    for number in range(1, 5):
        run.pod(number, "Running")
    if commits:
        run.lag(0, 0, first_usable)
    assert [run.lag(4, 4, key="other"), run.lag(40, 4, key="other")] == [8, 8]


@pytest.mark.parametrize("release", ["the group empties", "claimTimeout"])
def test_a_job_that_a_busy_member_kept_from_the_lag_is_no_failure_and_keeps_its_place(release):
    run = Run(reported=False)
    run.lag(1, 1)
    run.pod(1, "Running")
    assert [run.lag(0, 0), run.lag(1, 1, held=True)] == [1, 2]
    run.pod(2, "Running")
    run.pod(2, "Succeeded")
    for _ in range(100):
        assert (run.wait(2), run.lag(1, 1, held=True), verdict_of(run.state)) == (2, 2, None)
    if release == "claimTimeout":
        run.wait(101)
    assert run.lag(1, 1, held=release == "claimTimeout") == 3


@pytest.mark.parametrize(("another_takes", "warning"), [(True, None), (False, "BackingOff")])
def test_in_an_empty_group_a_job_that_took_nothing_is_blamed_unless_another_took(another_takes, warning):
    run = Run(reported=False)
    run.lag(2, 2)
    run.pod(1, "Running")
    run.pod(2, "Running")
    left = 1 if another_takes else 2
    run.lag(left, left)
    if another_takes:
        run.pod(1, "Succeeded")
    run.pod(2, "Succeeded")
    run.lag(left, left)
    run.wait(0.6)
    assert getattr(warning_of(run.state), "reason", None) == warning


def test_an_even_distribution_rounds_up_to_a_divisor():
    assert Run(reported=False).lag(4, 4, usable=6, even=True) == 6


@pytest.mark.parametrize(("lag", "even", "jobs"), [(2, False, 2), (40, False, 6), (4, True, 6)])
def test_kedas_formulas_are_capped_by_all_the_partitions(lag, even, jobs):
    assert Run(reported=False, strategy="default").lag(lag, 1, usable=6, even=even) == jobs
