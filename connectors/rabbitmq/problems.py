"""Turns errors into problems. The words are ours: the broker's and the libraries' can hold credentials."""

import asyncio
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import aiormq

from jobtide.connectors.hosts import causes, network_failure
from jobtide.connectors.rabbitmq.settings import Endpoint
from jobtide.pipeline.records.problem import Problem, ProblemError

TAP_PREFIX = "jobtide.tap."


class BlockedError(Exception):
    """The connection is good, and must be kept."""


def of_connection(endpoint: Endpoint, error: BaseException) -> Problem:
    reason, cause = _connection_cause(endpoint, error)
    return Problem(reason, f"RabbitMQ at {endpoint}: {cause}")


def of_queue(endpoint: Endpoint, queue: str, error: BaseException) -> Problem:
    match error:
        case aiormq.ChannelNotFoundEntity():
            reason, cause = "QueueNotFound", "doesn't exist, or its node is down"
        case aiormq.ChannelAccessRefused():
            reason, cause = "AccessRefused", "can't be read: the user needs the configure permission on it"
        case aiormq.ChannelLockedResource():
            reason, cause = "QueueUnavailable", "is exclusive to another connection"
        case _:
            reason, cause = "QueueUnavailable", f"can't be read: {_refusal(error)}"
    return Problem(reason, f"RabbitMQ at {endpoint}: queue {queue!r} {cause}")


def of_tap(endpoint: Endpoint, exchange: str, error: BaseException) -> Problem:
    match error:
        case aiormq.ChannelNotFoundEntity():
            return tap_warning("ExchangeNotFound", endpoint, exchange, "it doesn't exist")
        case aiormq.ChannelAccessRefused():
            needs = f"the read permission on it, and configure, write and read on {TAP_PREFIX}*"
            return tap_warning("TapRefused", endpoint, exchange, f"the user needs {needs}")
        case ValueError():
            return tap_warning("TapFailed", endpoint, exchange, "its name is over 127 characters")
        case _:
            return tap_warning("TapFailed", endpoint, exchange, _refusal(error))


def of_topic(endpoint: Endpoint, exchange: str, error: BaseException) -> Problem:
    match error:
        case aiormq.ChannelAccessRefused():
            reason, cause = "AccessRefused", "the user lacks a permission on it, or on amq.gen-* to listen"
        case aiormq.AMQPChannelError():
            reason, cause = "ExchangeUnavailable", _refusal(error)
        case _:
            return of_connection(endpoint, error)
    return Problem(reason, f"RabbitMQ at {endpoint}: exchange {exchange!r}: {cause}")


def of_dispatch(endpoint: Endpoint, queue: str, permissions: str, error: BaseException) -> Problem:
    match error:
        case aiormq.ChannelAccessRefused():
            reason, cause = "AccessRefused", f"is refused: the user needs the {permissions}"
        case aiormq.DeliveryError():
            reason, cause = "PublishRefused", "refuses messages: it may be full"
        case aiormq.ConnectionNotImplemented():
            reason, cause = "QueueUnavailable", "gives out no single messages: dispatch can't take from it"
        case aiormq.AMQPChannelError():
            return of_queue(endpoint, queue, error)
        case _:
            return of_connection(endpoint, error)
    return Problem(reason, f"RabbitMQ at {endpoint}: queue {queue!r} {cause}")


def is_own_cancellation(error: BaseException) -> bool:
    """aiormq also cancels the calls that wait on a connection which it has lost."""
    task = asyncio.current_task()
    return isinstance(error, asyncio.CancelledError) and task is not None and bool(task.cancelling())


@contextmanager
def explained(explain: Callable[[BaseException], Problem]) -> Iterator[None]:
    try:
        yield
    except (Exception, asyncio.CancelledError) as error:
        if is_own_cancellation(error):
            raise
        problem = explain(error)
        raise ProblemError(problem.reason, problem.message) from None


def tap_warning(reason: str, endpoint: Endpoint, exchange: str, cause: str) -> Problem:
    return Problem(
        reason, f"RabbitMQ at {endpoint}: probing instead of listening to exchange {exchange!r}: {cause}"
    )


def _connection_cause(endpoint: Endpoint, error: BaseException) -> tuple[str, str]:
    for cause in causes(error):
        match cause:
            case BlockedError():
                return "BrokerBlocked", "it takes no messages during its memory or disk alarm"
            case aiormq.ProbableAuthenticationError():
                credential = "user name or password" if endpoint.login else "client certificate"
                return "AuthenticationFailed", f"the {credential} was refused"
            case aiormq.AuthenticationError():
                mechanism = "PLAIN" if endpoint.login else "EXTERNAL"
                return "AuthenticationFailed", f"it doesn't offer SASL {mechanism}"
            # aiormq keeps nothing but this text of a refusal to open the vhost.
            case aiormq.InvalidFrameError() if "Connection.OpenOk" in str(cause):
                return (
                    "VhostNotAllowed",
                    "the vhost doesn't exist, the user has no access to it, or a connection limit is reached",
                )
            case aiormq.ProtocolSyntaxError():
                return "BrokerUnreachable", "what answers is not AMQP 0-9-1: check the port and the scheme"
            case aiormq.ConnectionClosed():
                return "BrokerUnreachable", f"it closed the connection: {_refusal(cause)}"
        if failure := network_failure(cause):
            return failure
    return "BrokerUnreachable", "the connection failed"


def _refusal(error: BaseException) -> str:
    """Only the code that starts the broker's text, as in `CONNECTION_FORCED - shutdown`."""
    if isinstance(error, TimeoutError):
        return "the broker didn't answer in time"
    code = re.match(r"[A-Z_]{1,32}(?= - )", str(error.args[-1])) if error.args else None
    return code[0] if code else "no reason given"
