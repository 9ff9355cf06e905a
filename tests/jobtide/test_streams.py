"""The bounds of what waits for a broker or a disk."""

import asyncio
from copy import deepcopy
from dataclasses import replace
from importlib.metadata import version

import pytest

from jobtide import Scenario, replay
from jobtide.connectors.logfile import LogFile
from jobtide.connectors.rabbitmq.topic import RabbitTopic
from jobtide.connectors.topics import Letter
from jobtide.controller.driver import Driver, SteadyClock
from jobtide.controller.options import RunOptions
from jobtide.controller.streams import outbox, recorder
from jobtide.controller.streams.inbox import Inbox
from jobtide.controller.streams.wiring import Streams
from jobtide.pipeline.codec import log as log_format
from jobtide.pipeline.codec.log import LogEncoder
from jobtide.pipeline.codec.log_reader import read_log
from jobtide.pipeline.decisions import Decision
from jobtide.pipeline.engine import Engine
from jobtide.pipeline.events.process import Tick
from jobtide.pipeline.records.problem import ProblemError
from jobtide.pipeline.stage import Output
from jobtide.tools.simulator.objects import node, pod
from jobtide.tools.tail import Sequences
from tests.e2e.brokers import event
from tests.servers.ports import reserved_port
from tests.servers.waiting import eventually
from tests.strategies.nodes.rig import Rig as NodeRig

DECISION = Decision("run-1", 1, 0.0, "live", "jobs.held", "ns/worker", {})


@pytest.fixture
def dead_topic():
    with reserved_port() as port:
        yield RabbitTopic.from_url(f"amqp://user:hunter2@127.0.0.1:{port}/?exchange=decisions")


async def test_with_the_broker_down_old_decisions_are_dropped_and_counted(dead_topic, monkeypatch, caplog):
    monkeypatch.setattr("jobtide.controller.streams.wiring._FLUSH_S", 0)
    clock = SteadyClock()
    streams = Streams(RunOptions(decisions=(dead_topic,)), Driver(Engine(()), clock), clock, [])

    def metrics():
        return {each.name: each.value for family in streams.collect() for each in family.samples}

    for number in range(outbox.LETTERS_MAX + 500):
        streams(Tick(0.0), Output(decisions=[replace(DECISION, id=f"run-{number}")]))
    async with streams:
        await eventually(lambda: metrics()["jobtide_stream_up"] == 0)

    assert metrics()["jobtide_decisions_buffered"] == outbox.LETTERS_MAX
    assert metrics()["jobtide_decisions_dropped_total"] == 500
    assert "10000 decisions were never sent" in caplog.text
    assert "hunter2" not in str(list(streams.collect())) + caplog.text


def test_an_outbox_is_bounded_in_bytes_and_keeps_the_newest_of_a_slot(dead_topic):
    box = outbox.Outbox(dead_topic)
    for number in range(20):
        box.put(Letter(b"x" * 2**20, str(number), "", ""))
    assert (len(box), box.dropped) == (16, 4)
    box.put(Letter(b"newer", "20", "", ""), slot="19")
    assert (len(box), box.dropped) == (16, 4)


def test_a_repeat_without_a_time_is_not_taken_for_news(dead_topic):
    reports = []
    inbox = Inbox(dead_topic, [], reports.append, SteadyClock())
    four, none, four_again = (
        event("queue.depth", timed=False, namespace="ns", queue="q", ready=n) for n in (4, 0, 4)
    )
    for body in (four, none, four, four_again):
        inbox.take(body)
    assert [each.ready for each in reports] == [4, 0, 4]


def test_tail_tells_repeats_from_latecomers():
    sequences = Sequences()
    news = [sequences.take(replace(DECISION, sequence=number)) for number in (5, 6, 6, 9, 7, 7)]
    assert (news, sequences.missing) == ([True, True, False, True, True, False], 1)


class Recording:
    def __init__(self, path, segment_bytes=10**9, kept=2):
        self.scenario = Scenario()
        world = self.scenario.world
        encoder = LogEncoder(world.controller.engine.store, version("jobtide"), [])
        sink = LogFile(path, segment_bytes, kept)
        self.recorder = world.on_step = recorder.Recorder(sink, encoder, segment_bytes, world.agenda.now)

    async def write(self):
        writing = asyncio.create_task(self.recorder.run())
        await self.recorder.flush()
        writing.cancel()


async def test_a_recorder_that_falls_behind_skips_events_and_starts_anew(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "BUFFER_BYTES_MAX", 20_000)
    recording = Recording(tmp_path / "log")
    for _ in range(50):
        recording.scenario.publish()
    await recording.write()
    recording.scenario.wait(2)
    last = recording.scenario.publish(), recording.scenario.publish()
    await recording.write()

    result = replay(tmp_path / "log", stages=[])
    assert recording.recorder.dropped > 100 and any("are missing" in each for each in result.warnings)
    assert (result.differences, result.decisions[-1].id) == ([], last[1][0].id)


async def test_a_large_snapshot_is_encoded_between_events_and_shows_its_own_moment(tmp_path, monkeypatch):
    monkeypatch.setattr(log_format, "_SNAPSHOT_PART_CHARS", 5000)
    rig = NodeRig(node("busy"), *(pod(f"pod-{number}", "busy", "10m") for number in range(50))).run(5)
    store, sink = rig.world.controller.engine.store, LogFile(tmp_path / "log", 10**9, 1)
    at_the_start = deepcopy(store)
    recording = rig.world.on_step = recorder.Recorder(sink, LogEncoder(store, "0", []), 10**9, rig.agenda.now)
    encoded_at_once = recording.unwritten
    rig.cluster.add(node("late"), pod("late", "busy", "10m"))
    rig.run(5)
    writing = asyncio.create_task(recording.run())
    await recording.flush()
    writing.cancel()
    sink.close()

    snapshot_lines, segment = next(read_log((tmp_path / "log").read_bytes().splitlines(), "0"))
    assert segment.store == at_the_start != store
    assert encoded_at_once < snapshot_lines / 2


async def test_only_so_many_parts_are_kept(tmp_path):
    recording = Recording(tmp_path / "log", segment_bytes=5000)
    for _ in range(40):
        recording.scenario.publish()
    await recording.write()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["log", "log.1", "log.2"]
    assert [replay(path, stages=[]).differences for path in tmp_path.iterdir()] == [[], [], []]


async def test_a_log_that_is_deleted_under_the_recorder_begins_again(tmp_path):
    recording = Recording(tmp_path / "log")
    await recording.write()
    (tmp_path / "log").unlink()
    for _ in range(3):
        (decision,) = recording.scenario.publish()
        await recording.write()
    assert replay(tmp_path / "log", stages=[]).decisions[-1].id == decision.id


async def test_the_next_process_appends_after_a_line_that_was_cut_short(tmp_path):
    log = tmp_path / "log"
    for count in (1, 2):
        recording = Recording(log)
        recording.scenario.publish(count)
        await recording.write()
        with pytest.raises(ProblemError, match="another process is recording"):
            Recording(log)
        recording.recorder.sink.close()
        log.write_bytes(log.read_bytes()[:-20])

    result = replay(log, stages=[])
    assert [len(each.data["jobs"]) for each in result.decisions] == [1, 2]
    assert sum("cut short" in each for each in result.warnings) == 2


async def test_another_kind_of_file_is_never_written_to_and_a_full_disk_is_named(tmp_path):
    (tmp_path / "notes").write_text("precious")
    with pytest.raises(ProblemError, match="is not a jobtide log"):
        LogFile(tmp_path / "notes", 1, 1)
    assert (tmp_path / "notes").read_text() == "precious"
    (tmp_path / "full").symlink_to("/dev/full")
    with pytest.raises(ProblemError, match="No space left"):
        await LogFile(tmp_path / "full", 100, 1).write([b"line"], starts_segment=True)
