"""Free loopback ports that stay ours, even while nothing listens on them."""

import random
import socket
from collections.abc import Iterator
from contextlib import contextmanager

LOOPBACK = "127.0.0.1"
# Below the ephemeral range, so that no outgoing connection takes the port of a server that is restarting.
CANDIDATES = range(20000, 32000)


@contextmanager
def reserved_port() -> Iterator[int]:
    """Hold the UDP port of the same number: other test runs see that, and it ends with the process."""
    with socket.socket(type=socket.SOCK_DGRAM) as reservation:
        # Not the global generator, which a test may have seeded.
        for port in random.SystemRandom().sample(CANDIDATES, 200):
            try:
                with socket.socket() as trial:
                    trial.bind((LOOPBACK, port))
                reservation.bind((LOOPBACK, port))
            except OSError:
                continue
            break
        else:
            raise OSError(f"no free port in {CANDIDATES}")
        yield port


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((LOOPBACK, port)) == 0
