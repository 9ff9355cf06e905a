"""What every test server has: a scratch folder, ports and processes, all given up on exit."""

import signal
import ssl
import tempfile
import urllib.error
import urllib.request
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Self, TypeVar

from tests.servers.ports import reserved_port
from tests.servers.process import Process


class Server(ABC):
    folder: Path
    _node: Process  # the one that clients talk to

    def __enter__(self) -> Self:
        with ExitStack() as self._cleanup:
            scratch = tempfile.TemporaryDirectory(
                prefix=f"jobtide-{type(self).__name__.lower()}-", ignore_cleanup_errors=True
            )
            self.folder = Path(self._cleanup.enter_context(scratch))
            self._start()
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._cleanup.close()

    @abstractmethod
    def _start(self) -> None:
        """Install and launch the server, and return once it is ready."""

    @abstractmethod
    def _is_ready(self) -> bool: ...

    def stop(self, *, cleanly: bool) -> None:
        self._node.stop(grace=30 if cleanly else 0)

    def start_again(self) -> None:
        """Block until it is ready, with the same ports and data."""
        self._node.start()
        self._node.wait_until(self._is_ready)

    def freeze(self) -> None:
        self._node.signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._node.signal(signal.SIGCONT)

    def _port(self) -> int:
        return self._cleanup.enter_context(reserved_port())

    def _write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.write_text(text)
        return path

    def _launch(self, *command: str | Path, env: Mapping[str, str] | None = None) -> Process:
        process = Process(command, self.folder, env)
        self._cleanup.callback(process.stop)
        process.start()
        return process


S = TypeVar("S", bound=Server)


class Servers(ExitStack):
    """`servers[Redis]` starts one when it is first wanted, and it lasts until this is closed."""

    def __init__(self) -> None:
        super().__init__()
        self._started: dict[type[Server], Server] = {}

    def __getitem__(self, kind: type[S]) -> S:
        if kind not in self._started:
            self._started[kind] = self.enter_context(kind())
        return self._started[kind]


def fetch(request: urllib.request.Request, tls: ssl.SSLContext | None = None) -> bytes:
    """Make a blocking request, past any proxy in the environment. An error carries the server's reply."""
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
    )
    try:
        with opener.open(request, timeout=30) as response:
            return response.read()
    except urllib.error.HTTPError as error:
        with error:
            error.msg = f"{request.get_method()} {request.selector}: {error.read().decode()}"
        raise
