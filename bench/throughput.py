"""The figures of `bench.engine`, beside their floors and targets."""

from collections.abc import Iterator

from bench import engine
from bench.figures import Figure
from bench.stand import Stand


def _rate(name: str, per_s: float, floor_per_s: float, at_least: float | None = None) -> Figure:
    return Figure(name, per_s, "events/s", floor_per_s, "parsing alone", at_least=at_least)


def measure_engine(stand: Stand) -> Iterator[Figure]:
    mix = engine.measure(*stand.size((), quick=(20, 200)))
    few, many = (f"{mix[key]:,} Jobs" for key in ("few_jobs", "many_jobs"))
    yield _rate(
        f"The whole life of Jobs, with {few} in the store", mix["few_per_s"], mix["floor_per_s"], 50_000
    )
    many_us, few_us = 1e6 / mix["many_per_s"], 1e6 / mix["few_per_s"]
    yield Figure(f"One event, with {many} in the store", many_us, "µs", few_us, few, ratio_at_most=1.5)
    yield Figure(f"A full garbage collection, with {many}", 1000 * mix["full_collection_s"], "ms")
    depths = engine.measure_depths(*stand.size((), quick=(1000, 10)))
    yield _rate("queue.depth events", depths["per_s"], depths["floor_per_s"])


def measure_replay(stand: Stand) -> Iterator[Figure]:
    replayed = engine.measure_replay(*stand.size((), quick=(20,)))
    yield _rate("From a log's file to checked decisions", replayed["per_s"], replayed["floor_per_s"])
