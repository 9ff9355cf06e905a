"""`amqp://` URLs on the command line."""

import re

from jobtide.connectors.urls import FILE_KEYS, TLS_KEYS, read_keys

_URL = re.compile(r"(?P<scheme>amqps?)://(?:(?P<login>[^/?#]*)@)?(?P<place>[^?#@]+)(?:\?(?P<query>[^#]*))?")
_KEYS = ("username", "password", *TLS_KEYS, *FILE_KEYS)


def parse_url(url: str, own_keys: tuple[str, ...]) -> dict[str, str]:
    """Its query keys, and the rest as a trigger's parameters. A `ValueError` repeats no value."""
    parts = _URL.fullmatch(url)
    if parts is None:
        raise ValueError(
            "must be amqp[s]://[USER:PASSWORD@]HOST[:PORT]/VHOST?KEY=VALUE, "
            "with any / ? # % in the user or password percent-escaped"
        )
    given = read_keys(parts["login"] or "", parts["query"] or "", (*own_keys, *_KEYS))
    if parts["scheme"] == "amqps":
        given["tls"] = "enable"
    elif unused := [key for key in TLS_KEYS if key in given]:
        raise ValueError(f"{unused[0]} has no effect without amqps://")
    return given | {"host": f"{parts['scheme']}://{parts['place']}"}
