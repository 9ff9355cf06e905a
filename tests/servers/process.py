"""One server process, which can't outlive the process that started it."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path

# Standard input is a pipe that only we hold. However we end, even by SIGKILL, the pipe closes
# and the subshell kills the server's process group.
LIFELINE = 'exec 3<&0; (read -r _ <&3; kill -s KILL 0) & exec "$@" 3<&- </dev/null'


class StartFailed(Exception):
    """A server exited or never became ready. The message ends with its log."""


class Process:
    def __init__(
        self, command: Sequence[str | Path], folder: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.name = Path(command[0]).name
        self.log = folder / f"{self.name}.log"
        self._command = command
        self._folder = folder
        # The caller's own ETCD_*, RABBITMQ_* or proxy variables must not reach the server.
        self._env = {"PATH": os.environ["PATH"], "HOME": str(folder), "LANG": "C.UTF-8", **(env or {})}
        self._running: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        with self.log.open("ab") as log:
            self._running = subprocess.Popen(
                ["/bin/sh", "-c", LIFELINE, self.name, *self._command],
                cwd=self._folder,
                env=self._env,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    def wait_until(self, ready: Callable[[], object], timeout: float = 120) -> None:
        """Poll `ready` until it is truthy. A network error counts as not yet."""
        assert self._running is not None
        deadline = time.monotonic() + timeout
        while time.monotonic() < deadline:
            if (code := self._running.poll()) is not None:
                raise StartFailed(f"{self.name} exited with {code}:\n{self.log_tail()}")
            with suppress(OSError, HTTPException):
                if ready():
                    return
            time.sleep(0.1)
        raise StartFailed(f"{self.name} wasn't ready after {timeout} s:\n{self.log_tail()}")

    def stop(self, grace: float = 0) -> None:
        """Kill the process group, after giving the server `grace` seconds to end on SIGTERM."""
        if self._running is None:
            return
        running, self._running = self._running, None
        try:
            if grace:
                running.terminate()
                with suppress(subprocess.TimeoutExpired):
                    running.wait(grace)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(running.pid, signal.SIGKILL)
            running.communicate()

    def signal(self, number: signal.Signals) -> None:
        """To the whole group: some servers are a script with children."""
        assert self._running is not None
        os.killpg(self._running.pid, number)

    def log_tail(self, lines: int = 40) -> str:
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-lines:])
