"""The `postgresql` trigger's declaration."""

from collections.abc import Mapping
from typing import ClassVar

from pydantic import Field

from jobtide.connectors.keys import DEFAULT_TIMEOUT_S, Timeout
from jobtide.connectors.numbers import NumberType, Target, name_of
from jobtide.connectors.postgresql.endpoint import parse_endpoint
from jobtide.connectors.queues import Context, Queue
from jobtide.pipeline.specs.trigger import Source


class PostgresqlSettings(NumberType):
    """The number that a query gives."""

    LIBRARIES, EXTRA = ("asyncpg",), "jobtide[postgresql]"
    PARAMETERS: ClassVar[dict[str, Source]] = {
        **dict.fromkeys(("connection", "password"), Source.REFERENCE | Source.ENVIRONMENT),
        **dict.fromkeys(
            ("host", "port", "userName", "dbName", "sslmode"), Source.METADATA | Source.REFERENCE
        ),
        **dict.fromkeys(("ca", "cert", "key", "keyPassword"), Source.REFERENCE),
    }
    SAMPLES: ClassVar[dict[str, tuple[str, ...]]] = {
        "connection": ("postgresql://unknown@unknown.invalid",),
        **dict.fromkeys(("host", "userName", "cert", "key"), ("unknown.invalid",)),
    }
    IGNORED_KEYS = ("metricName",)

    query: str = Field(max_length=10_000)
    target_query_value: Target
    activation_target_query_value: float = Field(0.0, ge=0)
    listen_channel: str = Field("", pattern=r"^[ -~]{0,63}$")
    timeout: Timeout = DEFAULT_TIMEOUT_S

    @property
    def queue(self) -> str:
        return name_of(self.query)

    @property
    def target(self) -> float:
        return self.target_query_value

    @property
    def activation(self) -> float:
        return self.activation_target_query_value

    def check(self, parameters: Mapping[str, str]) -> None:
        parse_endpoint(parameters)

    def open(self, context: Context) -> Queue:
        from jobtide.connectors.postgresql.database import QueryQueue

        return QueryQueue(self, parse_endpoint(context.parameters), context)


TYPES = {"postgresql": PostgresqlSettings}
