"""Turns errors into problems. The words are ours: the broker's and the library's can hold credentials."""

from aiokafka import errors

from jobtide.connectors.hosts import Address, causes, network_failure
from jobtide.connectors.kafka.endpoint import Endpoint
from jobtide.pipeline.records.problem import ProblemError

# A listener that expects another protocol hangs up without a word.
_HUNG_UP = ("BrokerUnreachable", "the connection was closed: if this lasts, check the port, tls and sasl")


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


class ReplyTooLargeError(Exception):
    """With the limit in bytes."""


def of_connection(address: Address, error: Exception) -> ProblemError:
    reason, cause = _cause(error) or _HUNG_UP
    return ProblemError(reason, f"Kafka at {address}: {cause}")


def _cause(error: Exception) -> tuple[str, str] | None:
    for cause in causes(error):
        match cause:
            case ReplyTooLargeError(args=[int(limit)]):
                return "MessageTooLarge", f"its reply is over {limit // 2**20} MiB, which is all that is read"
            case errors.SaslAuthenticationFailed():
                return "AuthenticationFailed", "the credentials were refused"
            case errors.UnsupportedSaslMechanismError():
                return "AuthenticationFailed", "it doesn't offer the mechanism that sasl names"
            case errors.IllegalSaslStateError():
                return "AuthenticationFailed", "this port takes no SASL"
            case errors.IncompatibleBrokerVersion() | NotImplementedError():
                return "BrokerNotSupported", "it lacks the requests of Kafka 1.0 to 4"
            case ConnectionResetError() | BrokenPipeError():
                return None  # The same as a plain close, and which of them we see is chance.
        if failure := network_failure(cause):
            return failure
    return None
