"""Our own words for why a connection to a broker failed."""

import os
import socket
import ssl
from collections.abc import Iterator


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, and all that it was raised from."""
    seen: list[BaseException] = []
    while error is not None and error not in seen:
        seen.append(error)
        yield error
        error = error.__cause__


def network_failure(error: BaseException) -> tuple[str, str] | None:
    """A reason code and a clause, if the error comes from the socket or from TLS."""
    match error:
        case ssl.SSLCertVerificationError():
            return "TlsFailed", f"its certificate is not trusted: {error.verify_message}"
        case ssl.SSLError():
            return "TlsFailed", f"TLS failed: {error.reason or 'the connection was closed'}"
        case TimeoutError():
            return "BrokerUnreachable", "it doesn't answer"
        case socket.gaierror():
            return "BrokerUnreachable", "the host name can't be resolved"
        case OSError(errno=int(number)):
            return "BrokerUnreachable", os.strerror(number).lower()
    return None
