"""The run's event log, with the gaps of a full disk."""

from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from jobtide.pipeline.codec.log import LogEncoder
from jobtide.tools.replay import replay
from tests.simulation.promises import expect


class Tape:
    def __init__(self, setting, *, recording):
        self._setting, self._recording = setting, recording
        self._lines, self._decisions = [], []
        self.is_full = False
        self.restart()

    def restart(self):
        self._encoder = LogEncoder(self._setting.store, version("jobtide"), [])
        self._in_gap = self.is_full
        if self._recording and not self._in_gap:
            self._lines += self._encoder.start(self._setting.agenda.now)

    def record(self, event, output):
        if not self._recording:
            return
        self._in_gap |= self.is_full
        if not self._in_gap:
            self._lines += self._encoder.step(event, output.decisions)
            self._decisions += output.decisions
        elif not self.is_full and self._encoder.can_start:
            self._lines += self._encoder.start(event.time, after_gap=True)
            self._in_gap = False

    def check_replay(self):
        if not self._recording:
            return
        with TemporaryDirectory() as folder:
            path = Path(folder, "run.jsonl")
            path.write_bytes(b"\n".join(self._lines) + b"\n")
            result = replay(path, stages=[])
        expect(not result.differences, "replay", f"it decides otherwise: {result.differences[:1]}")
        ids = [[each.id for each in decisions] for decisions in (result.decisions, self._decisions)]
        expect(ids[0] == ids[1], "replay", "decisions are missing")
