import logging
import os
import re

from jobtide.controller import logs


def test_lines_that_nobody_reads_are_dropped_and_counted(monkeypatch):
    monkeypatch.setattr(logs, "BYTES_MAX", 10_000)
    reading, writing = os.pipe()
    writer = logs.LogWriter(writing)
    for number in range(1000):  # far more than a pipe holds
        writer.handle(logging.makeLogRecord({"msg": f"{number:0999}"}))
    monkeypatch.setattr(logs, "_CLOSING_S", 0.01)
    writer.close()

    written, dropped = [], 0
    with os.fdopen(reading) as pipe:
        while len(written) + dropped < 1000:
            line = pipe.readline()
            if notice := re.match(r"(\d+) log lines were dropped", line):
                dropped += int(notice[1])
            else:
                assert (int(line), len(line)) == (len(written) + dropped, 1000)
                written.append(line)
    os.close(writing)
    assert written and dropped > 800
