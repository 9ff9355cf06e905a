"""`jobtide run` as a process of its own."""

import asyncio
import os
import signal
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import aiohttp
import orjson
from prometheus_client.parser import text_string_to_metric_families

from tests.e2e.forked import Forked
from tests.servers.ports import reserved_port
from tests.servers.waiting import eventually


class Jobtide:
    def __init__(self, kubeconfig: Path, log_file: Path, *, forked: bool = True) -> None:
        """A forked one starts sooner, but its memory and CPU time are not those of a real one."""
        self._forked = forked
        self.log_file = log_file
        self.process = None
        self._kubeconfig = kubeconfig

    async def __aenter__(self):
        self._stack = ExitStack()
        self.port = self._stack.enter_context(reserved_port())
        self._log = self._stack.enter_context(self.log_file.open("ab"))
        return self

    async def __aexit__(self, *exc_info):
        await self.kill()
        self._stack.close()

    async def start(self, *arguments, env=None, wait=True):
        self._again = (arguments, env)
        command = ("run", "--http", f"127.0.0.1:{self.port}", *arguments)
        variables = {**os.environ, "KUBECONFIG": str(self._kubeconfig), **(env or {})}
        if self._forked and env is None:  # Python itself reads some variables, as it starts.
            self.process = await Forked().start(command, variables, self._log)
        else:
            self.process = await asyncio.create_subprocess_exec(
                sys.executable, "-m", "jobtide", *command, env=variables, stdout=self._log, stderr=self._log
            )
        if wait:
            await eventually(self._is_ready, timeout=60)

    async def _is_ready(self):
        if self.process.returncode is not None:
            raise RuntimeError(f"jobtide ended: {self.log_file.read_text()[-2000:]}")
        with suppress(aiohttp.ClientError):
            return (await self.get("/readyz"))[0] == 200

    async def get(self, path):
        async with aiohttp.request("GET", f"http://127.0.0.1:{self.port}{path}") as response:
            return response.status, await response.text()

    async def metric(self, name, *, by):
        """Its samples, by one label."""
        families = text_string_to_metric_families((await self.get("/metrics"))[1])
        return {
            each.labels[by]: each.value for family in families for each in family.samples if each.name == name
        }

    async def kill(self):
        if self.process and self.process.returncode is None:
            self.process.kill()
            await self.process.wait()

    async def crash_and_restart(self, *, wait=True):
        await self.kill()
        arguments, env = self._again
        await self.start(*arguments, env=env, wait=wait)

    async def stop(self):
        """SIGTERM; returns the exit code."""
        self.process.send_signal(signal.SIGTERM)
        return await asyncio.wait_for(self.process.wait(), 20)

    @property
    def log(self):
        """Fails unless every line is JSON."""
        return [orjson.loads(line) for line in self.log_file.read_bytes().split(b"\n")[:-1]]

    def decisions(self, type):
        return [entry for entry in self.log if entry.get("type") == type]
