"""The lines of `--log-format text`."""

import asyncio
import logging

import pytest

from jobtide.controller.logs import _Text
from jobtide.pipeline.decisions import Decision
from jobtide.pipeline.events.process import Tick
from jobtide.pipeline.stage import Output
from jobtide.views.announce import Announcer

JOBS = {"namespace": "ns", "scaledJob": "worker", "jobs": ["a", "b"]}
NODE = {"node": "n1", "policy": "pool"}


@pytest.mark.parametrize(
    ("mode", "type", "data", "line"),
    [
        ("live", "jobs.create", JOBS, "info     ns/worker  Creating 2 Jobs: why"),
        ("shadow", "jobs.create", JOBS, "info     (shadow)  ns/worker  Would create 2 Jobs: why"),
        ("dry-run", "node.cordon", NODE, "info     (dry-run)  pool  Cordoning node n1: why"),
        ("live", "command.failed", NODE, "warning  pool  Refused for node n1: why"),
        ("live", "ramp.step", JOBS | {"node": "n1"}, "info     ns/worker  ramp.step: why"),
    ],
)
async def test_a_line_says_what_was_decided_and_whether_in_earnest(mode, type, data, line, caplog):
    caplog.set_level(logging.INFO, "jobtide")
    decision = Decision("run-1", 1, 0.0, mode, type, "ns/worker", data | {"reason": "Why", "message": "why"})
    Announcer(None)(Tick(0.0), Output(decisions=[decision]))
    for _ in range(2):
        await asyncio.sleep(0)
    assert [_Text().format(record).partition("  ")[2] for record in caplog.records] == [line]
