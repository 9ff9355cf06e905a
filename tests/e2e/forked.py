"""A jobtide command, forked from a process that has done the imports. They are most of a short run's CPU."""

import asyncio
import logging
import multiprocessing
import os
import sys
from multiprocessing.connection import Connection

from jobtide.cli import main
from tests.servers.waiting import eventually

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["jobtide.cli", "jobtide.controller.run"])


class Forked:
    """As much of `asyncio.subprocess.Process` as the tests use."""

    async def start(self, arguments, env, output):
        with Connection(os.dup(output.fileno())) as shared:  # the way to hand a descriptor over
            self._process = _FORKS.Process(target=_run, args=(arguments, env, shared))
            await asyncio.to_thread(self._process.start)
        self.pid = self._process.pid
        return self

    @property
    def returncode(self):
        return self._process.exitcode

    def send_signal(self, number):
        os.kill(self.pid, number)

    def kill(self):
        self._process.kill()

    async def wait(self):
        await eventually(lambda: self.returncode is not None, timeout=60)
        return self.returncode


def _run(arguments, env, output):
    for stream in (sys.stdout, sys.stderr):
        os.dup2(output.fileno(), stream.fileno())
    os.environ.update(env)
    sys.argv[1:] = arguments
    try:
        main()
    finally:
        logging.shutdown()  # A fork runs no exit handlers.
