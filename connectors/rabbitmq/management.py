"""Requests to the management API, for all the triggers of one endpoint."""

import asyncio
from collections.abc import Mapping
from http import HTTPStatus
from typing import TypeVar
from urllib.parse import quote, urlencode

import aiohttp
from pydantic import TypeAdapter, ValidationError
from yarl import URL

from jobtide.connectors.http import HttpError, basic, fetch
from jobtide.connectors.oauth import Tokens
from jobtide.connectors.rabbitmq.budget import Budget
from jobtide.connectors.rabbitmq.endpoint import Endpoint
from jobtide.pipeline.records.problem import ProblemError

T = TypeVar("T")

CONNECTIONS_MAX = 4
REQUEST_COST = 8  # in AMQP requests, which makes 50 a second: each has the broker check a password
REPLY_BYTES_MAX = 4 * 2**20
_TOKEN_LIFETIME_S = 3600.0  # of one that states none; a refusal ends it sooner


class ManagementApi:
    def __init__(self, endpoint: Endpoint, budget: Budget) -> None:
        assert endpoint.api
        self.endpoint = endpoint
        self.users_count = 0
        self._budget = budget
        self._root = f"{'https' if endpoint.tls else 'http'}://{endpoint.address}{endpoint.api.base}/api"
        tls = endpoint.tls.context() if endpoint.tls else None
        oauth = endpoint.api.oauth
        self._tokens = Tokens(oauth, tls, default_lifetime_s=_TOKEN_LIFETIME_S) if oauth else None
        # Waiting for a connection must not count towards a request's timeout.
        self._turns = asyncio.Semaphore(CONNECTIONS_MAX)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls or True), timeout=aiohttp.ClientTimeout()
        )

    async def get(
        self,
        shape: TypeAdapter[T],
        kind: str,
        *path: str,
        query: Mapping[str, str | int],
        timeout_s: float,
        refusals: Mapping[int, tuple[str, str]],
    ) -> T:
        """`/api/KIND/VHOST/PATH`. `refusals` has a reason and a cause for the statuses that are expected."""
        segments = "/".join(quote(each, safe="") for each in (kind, self.endpoint.vhost, *path))
        url = URL(f"{self._root}/{segments}?{urlencode(query, quote_via=quote)}", encoded=True)
        try:
            async with self._turns:
                await self._budget.spend(REQUEST_COST)
                headers = await self._credentials()
                body = await fetch(
                    self._session, "GET", url, timeout_s=timeout_s, bytes_max=REPLY_BYTES_MAX, headers=headers
                )
            return shape.validate_json(body)
        except ValidationError:
            raise self.failure("BrokerUnreachable", "what answers is not the management API") from None
        except HttpError as error:
            if error.status != HTTPStatus.UNAUTHORIZED:
                raise self.failure(*refusals.get(error.status or 0, (error.reason, str(error)))) from None
            if self._tokens:
                self._tokens.forget()
            cause = "the login was refused, or the user lacks the management tag or access to the vhost"
            raise self.failure("AuthenticationFailed", cause) from None

    def failure(self, reason: str, cause: str) -> ProblemError:
        return ProblemError(reason, f"RabbitMQ's management API at {self.endpoint}: {cause}")

    async def aclose(self) -> None:
        await self._session.close()

    async def _credentials(self) -> dict[str, str]:
        if self._tokens:
            return {"Authorization": await self._tokens.bearer()}
        login = self.endpoint.login
        return {"Authorization": basic(login.username, login.password)} if login else {}
