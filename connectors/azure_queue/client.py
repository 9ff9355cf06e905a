"""Azure's SDK, held to one host, to bounded replies and to the credentials that it is given."""

import asyncio
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
import orjson
from azure.core.credentials import AccessToken, AzureNamedKeyCredential, AzureSasCredential
from azure.core.exceptions import HttpResponseError
from azure.core.pipeline.transport import AioHttpTransport
from azure.storage.queue.aio import QueueClient

from jobtide.connectors.azure_queue.settings import Account, Federation, SharedKey
from jobtide.connectors.hosts import causes, network_failure
from jobtide.connectors.http import REPLY_BYTES_MAX, HttpError, Sessions, fetch, read_body
from jobtide.connectors.identity import Renewed
from jobtide.connectors.queues import Context
from jobtide.pipeline.records.problem import ProblemError

BATCH_MAX = 32
TIMEOUT_S = 4.0
_API_VERSION = "2021-02-12"  # which has all that is used, and which emulators and Azure Stack know
_CONNECTIONS_MAX = 32
_BATCH_BYTES_MAX = 12 * 2**20  # of the largest messages, were they all escapes
_TAGS_MAX = 32 * BATCH_MAX
_FAILURES = {
    401: ("AuthenticationFailed", "it doesn't accept the token"),
    403: ("AccessRefused", "it refuses the credentials, their rights or this network"),
    404: ("QueueNotFound", "there is no such queue"),
    413: ("MessageTooLarge", "the message is too large"),
}


class _BoundedReply(aiohttp.ClientResponse):
    async def read(self) -> bytes:
        async with self:
            body = await read_body(self, _BATCH_BYTES_MAX)
        # The SDK would inflate, expand or parse it for as long as that takes, with all else waiting.
        if "Content-Encoding" in self.headers or b"<!ENTITY" in body or body.count(b"<") > _TAGS_MAX:
            raise HttpError("its answer isn't Azure's")
        return body


class Client:
    def __init__(self, context: Context, account: Account, queue: str) -> None:
        context.allowed.check(*account.address)
        self._subject = f"Queue {queue} of Azure Storage at {account.address}"
        sessions = context.share(Sessions, account.address, _CONNECTIONS_MAX, _BoundedReply)
        credential: Any
        match account.login:
            case SharedKey(name, key):
                credential = AzureNamedKeyCredential(name, key)
            case Federation():
                credential = context.share(_FederatedCredential, account.login)
            case signature:
                credential = AzureSasCredential(signature)
        self._queue = QueueClient(
            account.url,
            queue,
            credential,
            api_version=_API_VERSION,
            transport=AioHttpTransport(session=sessions.session, session_owner=False),
            permit_redirects=False,
            retry_total=0,
        )

    @asynccontextmanager
    async def asking(self) -> AsyncIterator[QueueClient]:
        """The SDK's words can hold a signature, and junk can make it raise anything."""
        try:
            async with asyncio.timeout(TIMEOUT_S):
                yield self._queue
        except ProblemError:
            raise
        except Exception as error:
            reason, cause = _explain(error)
            raise ProblemError(reason, f"{self._subject}: {cause}") from None

    async def count(self) -> int:
        """With the hidden messages. It is never too low."""
        async with self.asking() as queue:
            count = (await queue.get_queue_properties()).approximate_message_count
            if count is None or not 0 <= count < 2**53:
                raise ValueError
            return count


def _explain(error: Exception) -> tuple[str, str]:
    if isinstance(error, HttpError):
        return error.reason, str(error)
    if isinstance(error, HttpResponseError) and error.response and (status := error.status_code or 0) >= 300:
        code = getattr(error.response, "headers", {}).get("x-ms-error-code", "")
        reason, cause = _FAILURES.get(status, ("BrokerUnreachable", f"it answered {status}"))
        return reason, f"{cause} ({code})" if re.fullmatch(r"[A-Za-z]{1,60}", code) else cause
    root = error if isinstance(error, TimeoutError) else list(causes(error))[-1]
    return network_failure(root) or ("BrokerUnreachable", "its answer is cut short, or isn't Azure's")


class _FederatedCredential:
    """azure-identity's would take the scope and the tenant from a server's challenge."""

    def __init__(self, federation: Federation) -> None:
        self._federation = federation
        self._token = Renewed(self._exchange)

    async def get_token(self, *scopes: str, **options: object) -> AccessToken:
        return AccessToken(await self._token.get(), int(time.time()))  # so that the SDK asks each time

    async def _exchange(self) -> tuple[str, float]:
        federation = self._federation
        form = {
            "grant_type": "client_credentials",
            "client_id": federation.client_id,
            "scope": "https://storage.azure.com/.default",
            "client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
            "client_assertion": await federation.identity.token(),
        }
        failure = f"Microsoft Entra gave {federation.identity.subject} no token"
        try:
            async with aiohttp.ClientSession() as session:
                body = await fetch(
                    session,
                    "POST",
                    federation.token_url,
                    timeout_s=TIMEOUT_S - 1,
                    bytes_max=REPLY_BYTES_MAX,
                    keeps_errors=True,
                    data=form,
                )
            reply = orjson.loads(body)
            if not re.fullmatch(r"[!-~]+", reply["access_token"]):
                raise ValueError
            return reply["access_token"], float(reply["expires_in"])
        except HttpError as error:
            if code := re.search(rb"AADSTS\d{1,9}", error.body):
                fix = "the client needs a federated credential for that subject"
                raise ProblemError("IdentityRefused", f"{failure}: {code[0].decode()}; {fix}") from None
            raise ProblemError("TokenRequestFailed", f"{failure}: {error}") from None
        except (ValueError, TypeError, KeyError):
            raise ProblemError("TokenRequestFailed", f"{failure}: its answer holds none") from None
