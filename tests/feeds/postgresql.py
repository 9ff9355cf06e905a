"""Rows of a table, with and without a NOTIFY."""

from contextlib import asynccontextmanager
from functools import partial

import asyncpg

from tests.feeds.feed import Feed, Kind, new_name, no_ack
from tests.servers.postgresql import PostgreSQL

_TAKE = """DELETE FROM tasks WHERE id = (SELECT id FROM tasks WHERE queue = $1 LIMIT 1 FOR UPDATE SKIP LOCKED)
RETURNING body"""
_SEND = "WITH added AS (INSERT INTO tasks (queue, body) VALUES ($1, $2)) SELECT pg_notify($1, '')"


@asynccontextmanager
async def _open(listens, servers):
    url = servers[PostgreSQL].url

    async def new_feed():
        async def take():
            body = await pool.fetchval(_TAKE, name)
            return body and (body, no_ack)

        name = new_name()
        metadata = {"query": f"SELECT count(*) FROM tasks WHERE queue = '{name}';", "targetQueryValue": "1"}
        metadata |= {"listenChannel": name} if listens else {}
        return Feed(
            name,
            "postgresql",
            metadata,
            partial(pool.execute, _SEND, name),
            take,
            secrets={"connection": url},
        )

    async with asyncpg.create_pool(url, min_size=1, max_size=2, ssl=False) as pool:
        await pool.execute("CREATE TABLE IF NOT EXISTS tasks (id serial PRIMARY KEY, queue text, body bytea)")
        yield new_feed


KINDS = {"postgresql": Kind(partial(_open, False)), "postgresql, with a channel": Kind(partial(_open, True))}
