"""A log's items, from a file, standard input or a Kafka topic."""

import asyncio
import codecs
import os
from collections.abc import Iterator
from functools import partial
from importlib.metadata import version

import click

from jobtide.errors import InputError, RunError
from jobtide.pipeline.codec.log_reader import Item, LogError, read_log
from jobtide.pipeline.records.problem import ProblemError

LINE_BYTES_MAX = 8 * 2**20


def log_name(source: str) -> str:
    """Without a URL's credentials."""
    place = source.partition("?")[0].removeprefix("kafka://").rpartition("@")[2]
    return f"kafka://{place}" if _is_url(source) else source


def log_items(source: str | os.PathLike[str]) -> Iterator[tuple[int, Item]]:
    """Each with the number of its line. Raises `InputError` for a log that can't be read."""
    source = os.fspath(source)
    if "://" in source and not _is_url(source):
        raise InputError("a log is a file or a kafka:// URL")
    try:
        lines = _kafka_lines(source) if _is_url(source) else _file_lines(source)
        yield from read_log(lines, version("jobtide"))
    except LogError as error:
        raise InputError(f"{log_name(source)}: {error}") from None
    except OSError as error:
        raise InputError(f"{source}: {error.strerror}") from None


def _is_url(source: str) -> bool:
    return source.startswith("kafka://")


def _file_lines(path: str) -> Iterator[bytes]:
    with click.open_file(path, "rb") as file:
        for number, line in enumerate(iter(partial(file.readline, LINE_BYTES_MAX), b""), 1):
            if len(line) == LINE_BYTES_MAX:
                raise LogError(f"line {number}: longer than {LINE_BYTES_MAX // 2**20} MiB")
            yield line.removeprefix(codecs.BOM_UTF8)


def _kafka_lines(url: str) -> list[bytes]:
    from jobtide.controller.streams.recorder import read_kafka_log

    try:
        return asyncio.run(read_kafka_log(url))
    except ValueError as error:
        raise InputError(f"the log's URL: {error}") from None
    except ProblemError as error:
        raise RunError(error.problem.message) from None
