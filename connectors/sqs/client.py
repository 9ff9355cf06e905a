"""Requests in SQS's JSON protocol, and our own words for their failures."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import orjson

from jobtide.connectors.aws.signer import Signer
from jobtide.connectors.http import REPLY_BYTES_MAX, HttpError, Sessions, fetch
from jobtide.connectors.queues import Context
from jobtide.connectors.sqs.settings import Location, name_of
from jobtide.pipeline.records.problem import ProblemError

T = TypeVar("T")

TIMEOUT_S = 4.0
_READERS_MAX = 32  # connections to one endpoint. A long poll needs one of its own, so mailboxes have no limit
_CODE = re.compile(rb'(?:"__type"\s*:\s*"(?:[\w.]{0,80}[#.])?|<Code>(?:[\w.]{0,80}\.)?)([A-Za-z]{1,60})["<]')
_NOT_FOUND = ("QueueNotFound", "there is no such queue in this account and region")
_BAD_LOGIN = ("AuthenticationFailed", "it doesn't accept the credentials")
_FORBIDDEN = ("AccessRefused", "the credentials need sqs:{action} on it")
_THROTTLED = ("BrokerUnreachable", "it throttles requests")
_FAILURES = {
    **dict.fromkeys(("QueueDoesNotExist", "NonExistentQueue"), _NOT_FOUND),
    **dict.fromkeys(("AccessDenied", "AccessDeniedException"), _FORBIDDEN),
    **dict.fromkeys(("InvalidClientTokenId", "UnrecognizedClientException", "InvalidSecurity"), _BAD_LOGIN),
    **dict.fromkeys(("SignatureDoesNotMatch", "InvalidSignatureException"), _BAD_LOGIN),
    **dict.fromkeys(
        ("ExpiredToken", "ExpiredTokenException"), ("AuthenticationFailed", "the credentials have expired")
    ),
    **dict.fromkeys(("RequestThrottled", "ThrottlingException"), _THROTTLED),
    "KmsAccessDenied": ("AccessRefused", "the credentials may not use the queue's KMS key"),
}


class Client:
    def __init__(self, context: Context, location: Location, *, long_polls: bool = False) -> None:
        context.allowed.check(*location.address)
        self._location = location
        self._sessions = context.share(Sessions, location.address, 0 if long_polls else _READERS_MAX)
        self._signer = context.share(Signer, location.access)

    async def call(
        self,
        action: str,
        request: dict[str, Any],
        read: Callable[[Any], T],
        *,
        wait_s: float = 0.0,
        bytes_max: int = REPLY_BYTES_MAX,
    ) -> T:
        """`read` takes what is wanted from the reply, and may raise anything usual if that is junk."""
        url, body = self._location.endpoint, orjson.dumps(request)
        name = request.get("QueueName") or name_of(request["QueueUrl"])
        subject = f"Queue {name} of SQS at {self._location.address}"
        headers = {"Content-Type": "application/x-amz-json-1.0", "X-Amz-Target": f"AmazonSQS.{action}"}
        try:
            reply = await fetch(
                self._sessions.session,
                "POST",
                url,
                timeout_s=wait_s + TIMEOUT_S,
                bytes_max=bytes_max,
                keeps_errors=True,
                headers=await self._signer.sign("sqs", url, headers, body),
                data=body,
            )
        except HttpError as error:
            code = found[1].decode() if (found := _CODE.search(error.body)) else ""
            other = (error.reason, f"{error} ({code})" if code else str(error))
            reason, cause = _FAILURES.get(code, _BAD_LOGIN if error.status == 403 and not code else other)
            raise ProblemError(reason, f"{subject}: {cause.format(action=action)}") from None
        try:
            return read(orjson.loads(reply or b"{}"))
        except (ValueError, TypeError, LookupError, AttributeError):
            raise ProblemError("BrokerUnreachable", f"{subject}: its answer isn't SQS's") from None

    async def counts(self, queue_url: str, *kinds: str) -> list[int]:
        """Each kind is the end of an attribute's name, such as NotVisible."""
        names = [f"ApproximateNumberOfMessages{kind}" for kind in kinds]
        request = {"QueueUrl": queue_url, "AttributeNames": names}
        return await self.call(
            "GetQueueAttributes", request, lambda reply: [_count(reply["Attributes"][name]) for name in names]
        )


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,15}", text):
        raise ValueError
    return int(text)
