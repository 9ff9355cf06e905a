import socket
import sys
from dataclasses import dataclass

import pytest

from jobtide.cli import main


@dataclass
class Result:
    code: int
    out: str
    err: str

    def lines(self, severity):
        return [line for line in self.err.splitlines() if f": {severity}: " in line]


@pytest.fixture
def cli(capsys, tmp_path):
    """Runs a command on paths, or on text that is saved as 1.yaml and so on, with the network cut off."""

    def refuse(*_):
        pytest.fail("this must work offline")

    def run(command, *files):
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(tmp_path)
            arguments = []
            for number, file in enumerate(files, 1):
                if isinstance(file, str | bytes):
                    (tmp_path / f"{number}.yaml").write_bytes(
                        file.encode() if isinstance(file, str) else file
                    )
                    file = f"{number}.yaml"
                arguments.append(str(file))
            patch.setattr(sys, "argv", ["jobtide", command, *arguments])
            patch.setattr(socket, "getaddrinfo", refuse)
            patch.setattr(socket.socket, "connect", refuse)
            with pytest.raises(SystemExit) as exit:
                main()
        return Result(exit.value.code, *capsys.readouterr())

    return run
