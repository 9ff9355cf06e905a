"""Makes pamqp take what RabbitMQ takes. Its tables are global, so this holds for every connection."""

import re
from collections.abc import Callable
from typing import Any

from pamqp import decode
from pamqp.constants import DOMAIN_REGEX


def relax_pamqp() -> None:
    # RabbitMQ takes any text as a name. pamqp refuses most punctuation, and all that isn't ASCII.
    DOMAIN_REGEX.update(dict.fromkeys(("queue-name", "exchange-name"), re.compile(".*", re.DOTALL)))
    # The broker passes on properties that pamqp can't read, such as a binary id. Each would cut the
    # connection, and with it a subscription or all that is in hand. Each lambda gives a size and a value.
    _tolerate("shortstr", lambda data: (1 + data[0], data[1 : 1 + data[0]].decode(errors="backslashreplace")))
    _tolerate("table", lambda data: (4 + int.from_bytes(data[:4]), {}))
    _tolerate("timestamp", lambda data: (8, None))


def _tolerate(kind: str, instead: Callable[[bytes], tuple[int, Any]]) -> None:
    strict = decode.METHODS[kind]

    def tolerant(data: bytes) -> tuple[int, Any]:
        try:
            return strict(data)
        except (ValueError, OverflowError, RecursionError):
            return instead(data)

    decode.METHODS[kind] = tolerant
