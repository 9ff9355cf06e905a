from dataclasses import replace

from jobtide.connectors.kubernetes.ownership import Ownership
from jobtide.pipeline.commands import WriteStatus
from jobtide.pipeline.engine import Engine
from jobtide.pipeline.events.cluster import (
    JobChanged,
    JobDeleted,
    Listed,
    PodChanged,
    PodDeleted,
    PodWatchChanged,
    ScaledJobChanged,
    ScaledJobDeleted,
)
from jobtide.pipeline.records.nodes.selectors import parse_selector
from jobtide.pipeline.records.scaled_job import ScaledJobRecord
from jobtide.pipeline.records.workload import JobRecord, PodRecord
from jobtide.strategies.jobs import job_stages

JOB = JobRecord("ns", "job", "job-uid", "owner", dispatched_by="theirs", holds_payload=True)
POD = PodRecord("ns", "pod", "pod-uid", "job", "Running", job_uid="job-uid")
WORK = [JobChanged(0, JOB), PodChanged(0, POD)]


class Heard(list):
    def changed(self, manifest):
        self.append(manifest)

    def deleted(self, uid, last):
        self.append(f"deleted {uid}")

    def listed(self):
        self.append("listed")


def owner(team, **more):
    return {"metadata": {"uid": "owner", "labels": {"team": team}}, **more}


def share_of(team, *, standby=False):
    heard = Heard()
    ownership = Ownership(heard.append, lambda: 0, parse_selector(f"team={team}"), standby=standby)
    return ownership, ownership.filtering(heard), heard


def test_jobs_that_were_listed_before_their_foreign_owner_are_taken_back():
    ownership, owners, heard = share_of("video")

    for event in WORK:
        ownership.emit(event)
    owners.changed(owner("audio"))

    assert heard == [*WORK, ScaledJobDeleted(0, "owner", moved=True), "deleted owner"]


def test_a_foreign_owners_jobs_stay_hidden_after_its_deletion_and_nothing_is_left_when_they_go():
    ownership, owners, heard = share_of("video")
    owners.changed(owner("audio"))
    heard.clear()

    ownership.emit(WORK[0])
    owners.deleted("owner", None)
    for event in (*WORK, PodDeleted(0, POD), JobDeleted(0, JOB)):
        ownership.emit(event)

    assert heard == [PodDeleted(0, POD)]
    assert not any(value for value in vars(ownership).values() if isinstance(value, dict | set))


def test_one_that_comes_our_way_is_preceded_by_its_jobs():
    ownership, owners, heard = share_of("video")
    owners.changed(owner("audio"))
    for event in WORK:
        ownership.emit(event)
    heard.clear()

    owners.changed(owner("video"))

    assert heard == [*WORK, owner("video")]


async def test_a_standby_says_nothing_and_then_the_newest_of_everything_before_the_end_of_the_lists():
    ownership, owners, heard = share_of("video", standby=True)
    gone = JobRecord("ns", "gone", "gone-uid", "owner")
    owners.changed(owner("video", status=1))
    for event in (Listed(0, "jobs"), JobChanged(0, gone), *WORK, JobDeleted(0, gone)):
        ownership.emit(event)
    owners.changed(owner("video", status=2))
    assert heard == []

    await ownership.lead()

    assert heard == [*WORK, owner("video", status=2), Listed(0, "jobs")]


async def test_a_new_leader_is_told_of_a_gap_in_the_pod_watch_that_is_still_open():
    ownership, _, heard = share_of("video", standby=True)
    for event in (Listed(0, "pods"), *(PodWatchChanged(0, broken) for broken in (True, False, True))):
        ownership.emit(event)

    await ownership.lead()

    assert heard == [PodWatchChanged(0, True), Listed(0, "pods")]


def test_a_failed_job_that_a_pause_keeps_is_left_to_the_installation_that_it_moves_to():
    engine, commands = Engine(job_stages([])), []
    ownership = Ownership(
        lambda event: commands.extend(engine.step(event).commands),
        lambda: 0,
        parse_selector("team=video"),
        standby=False,
    )

    class Owners:
        def changed(self, manifest):
            ownership.emit(ScaledJobChanged(0, ScaledJobRecord("ns", "theirs", "owner", paused=True)))

        def deleted(self, uid, last):
            ownership.emit(ScaledJobDeleted(0, uid))

    ownership.changed(Owners(), owner("video"))
    ownership.emit(JobChanged(0, replace(JOB, ended="Failed")))
    for kind in list(engine.store.unlisted):
        ownership.emit(Listed(0, kind))

    ownership.changed(Owners(), owner("audio"))

    assert not [each for each in commands if not isinstance(each, WriteStatus)]
    assert engine.store.scaled_jobs == engine.store.owners == engine.store.job_names == {}
