"""Shadowing KEDA, and the moment of taking over."""

from dataclasses import replace

import pytest

from jobtide.pipeline.events.cluster import ScaledJobChanged, ScaledJobDeleted
from jobtide.strategies.jobs import beside_keda
from tests.strategies.jobs.rig import Rig


def shadow(**rules):
    return Rig(keda="shadow", **{"strategy": "accurate", "buffer": True, **rules})


def keda_makes(rig, count):
    for _ in range(count):
        rig.add_job(f"keda-{len(rig.jobs)}")


def take_over(rig):
    rig.record = replace(rig.record, keda="takeover")
    rig.step(ScaledJobDeleted, "uid")
    rig.step(ScaledJobChanged, rig.record)
    rig.publish(0, wait_s=0)


def test_kedas_jobs_take_the_place_of_those_that_would_have_been_made():
    rig = shadow(jobs_max=5)
    rig.publish(7, wait_s=20)
    keda_makes(rig, 5)
    for index in range(5):
        rig.change_pods(index, [0], "Running")
    rig.take(5)
    assert (rig.state.parts[beside_keda.Shadow].by_jobtide, rig.state.unfinished) == (5, 5)
    assert rig.state.parts[beside_keda.Shadow].lead_s == pytest.approx(5 * 20, abs=0.1)
    rig.change_job(0, ended="Complete")
    assert (rig.state.parts[beside_keda.Shadow].by_jobtide, rig.state.parts[beside_keda.Shadow].by_keda) == (
        6,
        5,
    )
    assert {each.mode for each in rig.decisions} == {"shadow"}


def test_a_job_that_keda_never_makes_goes_with_its_work():
    rig = shadow()
    rig.publish(2, wait_s=600)
    rig.take(2)
    rig.publish(1)
    assert (rig.state.parts[beside_keda.Shadow].by_jobtide, rig.state.unfinished) == (3, 1)


def test_warm_jobs_are_counted_once_and_history_is_left_to_keda():
    rig = shadow(jobs_min=2, successful_kept=0)
    rig.add_job("keda-old", ended="Complete")
    rig.restart()
    rig.wait(600)
    assert rig.state.parts[beside_keda.Shadow].by_jobtide == 2
    assert not rig.decided("jobs.delete")


def test_a_shadow_imagines_only_so_many_jobs(monkeypatch):
    monkeypatch.setattr(beside_keda, "IMAGINED_MAX", 20)
    rig = shadow(jobs_min=50, jobs_max=50)
    rig.wait(100)
    assert rig.state.unfinished == 20
    keda_makes(rig, 5)
    assert rig.state.parts[beside_keda.Shadow].by_jobtide == 25


def test_takeover_forgets_the_shadow_and_waits_for_kedas_last_poll():
    rig = shadow()
    rig.publish(5)
    take_over(rig)
    rig.wait(1)
    keda_makes(rig, 3)
    rig.wait(5)
    assert len(rig.jobs) == 5


def test_takeover_does_not_double_jobs_that_are_booting():
    rig = shadow()
    rig.publish(3)
    keda_makes(rig, 3)
    for index in range(3):
        rig.change_pods(index, [0], "Running")
    take_over(rig)
    rig.wait(20)
    rig.take(3)
    rig.wait(60)
    assert len(rig.jobs) == 3
