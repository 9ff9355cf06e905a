"""`kafka://` URLs. They are the administrator's, so unlike a trigger they may name files."""

import re
from pathlib import Path
from urllib.parse import unquote

from connectors.kafka.endpoint import Endpoint, parse_endpoint
from pipeline.records.problem import ProblemError
from pipeline.specs.kafka import check_topic

_URL = re.compile(
    r"kafka://(?:(?P<login>[^/?#]*)@)?(?P<servers>[^/?#@]+)/(?P<topic>[^/?#@]+)(?:\?(?P<query>[^#]*))?"
)
_TLS_KEYS = ("unsafeSsl", "ca", "cert", "key", "keyPassword")
_SASL_KEYS = (
    "username",
    "password",
    "saslTokenProvider",
    "oauthTokenEndpointUri",
    "scopes",
    "oauthExtensions",
)
_FILE_KEYS = ("caFile", "certFile", "keyFile", "keyPasswordFile", "usernameFile", "passwordFile")
_KEYS = ("tls", *_TLS_KEYS, "sasl", *_SASL_KEYS, *_FILE_KEYS)


def parse_url(url: str) -> tuple[Endpoint, str]:
    """The cluster and the topic. A `ValueError` says what is wrong, and repeats no value."""
    parts = _URL.fullmatch(url)
    if parts is None:
        raise ValueError(
            "must be kafka://[USER:PASSWORD@]HOST:PORT[,HOST:PORT]/TOPIC[?KEY=VALUE&...], "
            "with any / ? # % in the user or password percent-escaped"
        )
    given = _read_keys(parts["login"] or "", parts["query"] or "")
    # Going on without them would send in the clear what was meant to be protected.
    for keys, switch, off in ((_TLS_KEYS, "tls", "disable"), (_SASL_KEYS, "sasl", "none")):
        if given.get(switch, off) == off and (unused := [key for key in keys if key in given]):
            raise ValueError(f"{unused[0]} has no effect without {switch}= in the query")
    if given.get("unsafeSsl", "false") not in ("true", "false"):
        raise ValueError("unsafeSsl must be true or false")
    try:
        endpoint = parse_endpoint(
            {**given, "bootstrapServers": parts["servers"]}, unsafe_ssl=given.get("unsafeSsl") == "true"
        )
    except ProblemError as error:
        raise ValueError(str(error).replace("bootstrapServers", "the servers")) from None
    try:
        return endpoint, check_topic(parts["topic"])
    except ValueError as error:
        raise ValueError(f"the topic {error}") from None


def _read_keys(login: str, query: str) -> dict[str, str]:
    # Not `parse_qsl`, which would turn the + of PEM text or a password into a space.
    pairs = [item.partition("=")[::2] for item in query.split("&") if item]
    pairs += zip(("username", "password"), login.split(":", 1) if login else (), strict=False)
    given: dict[str, str] = {}
    for key, value in pairs:
        if key not in _KEYS:
            # What follows an unescaped & in a password passes for a key.
            is_nameable = re.fullmatch(r"[A-Za-z_.-]{1,40}", key) and value
            raise ValueError(f"unknown query key{f' {key!r}' if is_nameable else ''}: use {', '.join(_KEYS)}")
        name = key.removesuffix("File")
        if name in given:
            raise ValueError(f"{name} is given twice")
        given[name] = _read_file(key, unquote(value)) if key in _FILE_KEYS else unquote(value)
    return given


def _read_file(key: str, path: str) -> str:
    try:
        return Path(path).read_text(encoding="utf-8")
    except OSError as error:
        raise ValueError(f"{key} can't be read: {error.strerror}") from None
    except ValueError:
        raise ValueError(f"{key} must name a file of UTF-8 text") from None
