"""The numbers that KEDA 2.20's formulas give."""

import pytest

from jobtide.connectors.trigger_types import read_scaled_job
from jobtide.strategies.jobs.count import formula as keda
from jobtide.strategies.jobs.count.formula import Demand, Metric
from jobtide.tools.simulator.world import scaled_job


def keda_rules(strategy, **spec):
    scaling = {"strategy": strategy, "customScalingRunningJobPercentage": "0.5"}
    manifest = scaled_job(scalingStrategy=scaling, **spec) | {"apiVersion": "keda.sh/v1alpha1"}
    manifest["metadata"] |= {"namespace": "default", "uid": "uid"}
    return read_scaled_job(manifest)[0].rules


@pytest.mark.parametrize(
    ("combination", "room", "length", "scale"),
    [
        ("max", 100, 20, 20),
        ("min", 100, 5, 2),
        ("avg", 100, 12, 9),
        ("sum", 100, 35, 27),
        ("sum", 25, 35, 25),
    ],
)
def test_triggers_combine(combination, room, length, scale):
    metrics = [Metric(20, 1), Metric(10, 2), Metric(5, 3)]
    assert keda.combine(metrics, combination, room) == Demand(length, scale)


def test_max_goes_by_length_not_by_jobs():
    assert keda.combine([Metric(5, 1), Metric(20, 10)], "max", 100) == Demand(20, 2)


def test_one_trigger_and_none():
    assert keda.combine([Metric(20, 2)], "max", 99) == Demand(20, 10)
    assert keda.combine([Metric(0, 1)], "max", 99) == Demand(0, 0)
    assert keda.combine([], "min", 99) == keda.combine([Metric(0, 1)], "min", 99) == Demand(0, 0)


@pytest.mark.parametrize(("scale", "running", "count"), [(3, 2, 1), (2, 0, 2)])
def test_default_and_custom_without_a_share(scale, running, count):
    assert keda.default(scale, running) == keda.custom(scale, running, 5, 1, None) == count


@pytest.mark.parametrize(
    ("arguments", "count"),
    [
        ((3, 2, 5, 1, 0.5), 1),
        ((10, 0, 10, 1, 0.5), 9),
        ((3, 2, 5, 2, 0), 1),
        ((3, 2, 4, -2, 0), 4),
        ((10, 2, 100, 0, 0.5), 9),
        ((10, 0, 100, 0, 0.5), 10),
    ],
)
def test_custom(arguments, count):
    assert keda.custom(*arguments) == count


@pytest.mark.parametrize(
    ("formula", "arguments", "count"),
    [
        (keda.accurate, (3, 2, 0, 5), 3),
        (keda.accurate, (5, 2, 0, 5), 3),
        (keda.accurate, (3, 4, 2, 10), 1),
        (keda.accurate, (5, 4, 2, 5), 1),
        (keda.accurate, (3, 3, 3, 5), 0),
        (keda.accurate, (15, 15, 15, 20), 0),
        (keda.accurate, (10, 10, 10, 15), 0),
        (keda.accurate, (20, 15, 10, 20), 5),
        (keda.eager, (4, 3, 0, 10), 4),
        (keda.eager, (4, 0, 3, 10), 4),
        (keda.eager, (4, 7, 0, 10), 3),
        (keda.eager, (4, 1, 6, 10), 3),
        (keda.eager, (15, 0, 0, 10), 10),
    ],
)
def test_accurate_and_eager(formula, arguments, count):
    assert formula(*arguments) == count


@pytest.mark.parametrize(
    ("strategy", "least", "most", "length", "target", "unfinished", "pending", "count"),
    [
        ("default", 0, 3, 10, 1, 1, 0, 2),
        ("default", 0, 100, 4, 5, 0, 0, 1),
        ("default", 0, 100, 3, 0.5, 0, 0, 3),
        ("default", 0, 20, 5, 1, 5, 0, 0),
        ("accurate", 0, 20, 5, 1, 5, 0, 5),
        ("accurate", 0, 20, 5, 1, 5, 5, 0),
        ("eager", 0, 10, 4, 1, 4, 4, 2),
        ("default", 2, 10, 50, 1, 0, 0, 2),
        ("default", 2, 10, 50, 1, 2, 0, 8),
        ("default", 2, 10, 1, 1, 2, 0, 1),
        ("default", 2, 100, 0, 1, 0, 0, 2),
        ("default", 2, 100, 0, 1, 1, 0, 1),
        ("default", 1, 100, 2, 1, 1, 0, 2),
        # KEDA passes the maximum in these three, with 5, 3 and 100 more.
        ("custom", 0, 10, 50, 1, 10, 0, 0),
        ("default", 5, 3, 50, 1, 3, 0, 0),
        ("default", 5, None, 500, 1, 5, 0, 95),
    ],
)
def test_whole_polls(strategy, least, most, length, target, unfinished, pending, count):
    rules = keda_rules(strategy, minReplicaCount=least, **({"maxReplicaCount": most} if most else {}))
    metrics = [Metric(length, target)] if length else []
    assert keda.jobs_for_poll(rules, metrics, unfinished, pending) == count


@pytest.mark.parametrize(
    ("length", "unfinished", "count"), [(0, 0, 2), (1, 0, 2), (3, 0, 3), (1, 2, 0), (3, 2, 1), (50, 2, 8)]
)
def test_a_floor_is_not_added_to_the_demand(length, unfinished, count):
    rules = keda_rules("default", minReplicaCount=2, maxReplicaCount=10, minReplicaMode="floor")
    assert keda.jobs_for_poll(rules, [Metric(length, 1)] if length else [], unfinished, 0) == count
