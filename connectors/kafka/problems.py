"""Turns errors into problems. The words are ours: the broker's and the library's can hold credentials."""

from aiokafka import errors

from connectors.kafka.endpoint import Address, Endpoint
from connectors.network import causes, network_failure
from pipeline.records.problem import Problem, ProblemError

_LOST = "the connection was closed"


class RefusedError(ProblemError):
    """The broker answered with an error code."""

    def __init__(self, endpoint: Endpoint, code: int, subject: str, right: str) -> None:
        """`subject` is such as `topic 'jobs'`, and `right` is the ACL operation that the request needs."""
        error = errors.for_code(code)
        self.is_out_of_range = error is errors.OffsetOutOfRangeError
        self.is_missing = error is errors.UnknownTopicOrPartitionError
        self.is_denied = error in (
            errors.TopicAuthorizationFailedError,
            errors.GroupAuthorizationFailedError,
            errors.ClusterAuthorizationFailedError,
        )
        if self.is_missing:
            reason, cause = "QueueNotFound", "doesn't exist"
        elif self.is_denied:
            reason, cause = "AccessRefused", f"is refused: the user needs the {right} right on it"
        elif error in (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError):
            reason, cause = "MessageTooLarge", "takes no record this large: raise its max.message.bytes"
        else:
            name = f"error {code}" if error is errors.UnknownError else error.message
            reason, cause = "QueueUnavailable", f"is unavailable: {name}"
        super().__init__(reason, f"Kafka at {endpoint}: {subject} {cause}")


def of_request(address: Address, error: Exception) -> Problem:
    reason, cause = _cause(error) or ("BrokerUnreachable", _LOST)
    return Problem(reason, f"Kafka at {address}: {cause}")


def of_connecting(endpoint: Endpoint, address: Address, error: Exception) -> Problem:
    """A listener that expects another protocol hangs up without a word."""
    if isinstance(error, ConnectionResetError) and endpoint.tls:
        reason, cause = "TlsFailed", "it hung up on the TLS handshake: check that the port is for TLS"
    else:
        reason, cause = _cause(error) or ("BrokerUnreachable", f"{_LOST}: check the port, tls and sasl")
    return Problem(reason, f"Kafka at {address}: {cause}")


def _cause(error: Exception) -> tuple[str, str] | None:
    for cause in causes(error):
        match cause:
            case errors.SaslAuthenticationFailed():
                return "AuthenticationFailed", "the credentials were refused"
            case errors.UnsupportedSaslMechanismError():
                return "AuthenticationFailed", "it doesn't offer the mechanism that sasl names"
            case errors.IllegalSaslStateError():
                return "AuthenticationFailed", "this port takes no SASL"
            case errors.IncompatibleBrokerVersion() | NotImplementedError():
                return "BrokerNotSupported", "it lacks the requests of Kafka 2.3 to 4"
            case ConnectionResetError() | BrokenPipeError():
                return None  # The same as a plain close, and which of them we see is chance.
        if failure := network_failure(cause):
            return failure
    return None
