"""`kafka://` URLs. They are the administrator's, so unlike a trigger they may name files."""

import re

from jobtide.connectors.kafka.endpoint import Endpoint, parse_endpoint
from jobtide.connectors.urls import FILE_KEYS, TLS_KEYS, read_keys
from jobtide.pipeline.records.problem import ProblemError
from jobtide.pipeline.specs.kafka import check_topic

_URL = re.compile(
    r"kafka://(?:(?P<login>[^/?#]*)@)?(?P<servers>[^/?#@]+)/(?P<topic>[^/?#@]+)(?:\?(?P<query>[^#]*))?"
)
_SASL_KEYS = (
    "username",
    "password",
    "saslTokenProvider",
    "oauthTokenEndpointUri",
    "scopes",
    "oauthExtensions",
)
_KEYS = ("tls", *TLS_KEYS, "sasl", *_SASL_KEYS, *FILE_KEYS)


def url_parameters(url: str) -> dict[str, str]:
    """The URL as a trigger's parameters. A `ValueError` says what is wrong, and repeats no value."""
    parts = _URL.fullmatch(url)
    if parts is None:
        raise ValueError(
            "must be kafka://[USER:PASSWORD@]HOST:PORT[,HOST:PORT]/TOPIC[?KEY=VALUE&...], "
            "with any / ? # % in the user or password percent-escaped"
        )
    given = read_keys(parts["login"] or "", parts["query"] or "", _KEYS)
    # Going on without them would send in the clear what was meant to be protected.
    for keys, switch, off in ((TLS_KEYS, "tls", "disable"), (_SASL_KEYS, "sasl", "none")):
        if given.get(switch, off) == off and (unused := [key for key in keys if key in given]):
            raise ValueError(f"{unused[0]} has no effect without {switch}= in the query")
    try:
        return given | {"bootstrapServers": parts["servers"], "topic": check_topic(parts["topic"])}
    except ValueError as error:
        raise ValueError(f"the topic {error}") from None


def parse_url(url: str) -> tuple[Endpoint, str]:
    """The cluster and the topic."""
    given = url_parameters(url)
    try:
        return parse_endpoint(given, unsafe_ssl=given.get("unsafeSsl") == "true"), given["topic"]
    except ProblemError as error:
        raise ValueError(str(error).replace("bootstrapServers", "the servers")) from None
