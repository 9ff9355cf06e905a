"""The tests' own Kubernetes client, which shares no code with the product's."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import aclosing
from http import HTTPStatus
from typing import Any, Self

import aiohttp
import orjson

from tests.servers.kubernetes import Cluster

Object = dict[str, Any]

RETRY_SECONDS = 0.2


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status
        self.message = message


class Api:
    """Keyword arguments become query parameters, as in `get(path, labelSelector="a=b")`."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    async def __aenter__(self) -> Self:
        self._http = aiohttp.ClientSession(
            self._cluster.url,
            headers={"Authorization": f"Bearer {self._cluster.token}"},
            connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=self._cluster.ca_file)),
            timeout=aiohttp.ClientTimeout(total=60),
        )
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._http.close()

    async def get(self, path: str, **params: str | int) -> Object:
        return await self._request("GET", path, None, params)

    async def post(self, path: str, body: Object, **params: str | int) -> Object:
        return await self._request("POST", path, body, params)

    async def patch(self, path: str, body: Object | list[Object], **params: str | int) -> Object:
        """A dict is a merge patch, and a list is a JSON Patch."""
        kind = "json-patch" if isinstance(body, list) else "merge-patch"
        return await self._request("PATCH", path, body, params, f"application/{kind}+json")

    async def delete(self, path: str, body: Object | None = None, **params: str | int) -> Object:
        return await self._request("DELETE", path, body, params)

    async def watch(self, path: str, **params: str | int) -> AsyncIterator[tuple[str, Object]]:
        """Yield what exists as ADDED, then every change, across API server restarts."""
        known: dict[str, Object] = {}
        version = None
        while True:
            try:
                if version is None:
                    listing = await self.get(path, **params)
                    listed = {item["metadata"]["uid"]: item for item in listing["items"]}
                    for change in _changes(known, listed):
                        yield change
                    known, version = listed, listing["metadata"]["resourceVersion"]
                async with aclosing(self._stream(path, {**params, "resourceVersion": version})) as stream:
                    async for kind, item in stream:
                        version = item["metadata"]["resourceVersion"]
                        if kind == "DELETED":
                            known.pop(item["metadata"]["uid"], None)
                        else:
                            known[item["metadata"]["uid"]] = item
                        yield kind, item
            except (ApiError, aiohttp.ClientError) as error:
                if isinstance(error, ApiError) and error.status == HTTPStatus.GONE:
                    version = None
                elif not is_outage(error):
                    raise
            await asyncio.sleep(RETRY_SECONDS)

    async def _stream(self, path: str, params: Object) -> AsyncIterator[tuple[str, Object]]:
        no_limit = aiohttp.ClientTimeout(total=None)
        async with self._http.get(path, params={**params, "watch": "true"}, timeout=no_limit) as response:
            await _raise_for_status(response)
            unfinished = b""
            async for chunk in response.content.iter_any():
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                for event in map(orjson.loads, lines):
                    if event["type"] == "ERROR":
                        raise ApiError(event["object"]["code"], event["object"]["message"])
                    yield event["type"], event["object"]

    async def _request(
        self, method: str, path: str, body: object, params: Object, content_type: str = "application/json"
    ) -> Object:
        data = None if body is None else orjson.dumps(body)
        headers = {"Content-Type": content_type}
        async with self._http.request(method, path, data=data, params=params, headers=headers) as response:
            await _raise_for_status(response)
            return orjson.loads(await response.read())


def is_outage(error: Exception) -> bool:
    """Whether this is what an API server that is down, or still starting, gives."""
    if isinstance(error, ApiError):
        return error.status in (
            HTTPStatus.TOO_MANY_REQUESTS,
            HTTPStatus.SERVICE_UNAVAILABLE,
            HTTPStatus.GATEWAY_TIMEOUT,
        )
    return isinstance(error, aiohttp.ClientConnectionError | aiohttp.ClientPayloadError)


async def _raise_for_status(response: aiohttp.ClientResponse) -> None:
    if response.ok:
        return
    text = await response.text()
    is_status = response.content_type == "application/json"
    raise ApiError(response.status, orjson.loads(text).get("message", text) if is_status else text)


def _changes(before: dict[str, Object], after: dict[str, Object]) -> list[tuple[str, Object]]:
    changes = [("DELETED", item) for uid, item in before.items() if uid not in after]
    for uid, item in after.items():
        if uid not in before:
            changes.append(("ADDED", item))
        elif item["metadata"]["resourceVersion"] != before[uid]["metadata"]["resourceVersion"]:
            changes.append(("MODIFIED", item))
    return changes
