"""Options and the kinds of value that they take."""

import gc
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any, TypeVar

import click

from jobtide.views.terminal.text import printable

Function = TypeVar("Function", bound=Callable[..., Any])


class Parsed(click.ParamType[Any]):
    """A value that `parse` makes from text, raising ValueError with what the text should be."""

    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except ValueError as error:
            self.fail(str(error), param, ctx)


def setting(flag: str, *names: str, **attributes: Any) -> Callable[[Function], Function]:
    """An option that can also be given as `JOBTIDE_<FLAG>`."""
    variable = f"JOBTIDE_{flag.removeprefix('--').replace('-', '_').upper()}"
    return click.option(flag, *names, envvar=variable, show_envvar=True, **attributes)


def switch(flag: str, *, default: bool | None, help: str) -> Callable[[Function], Function]:
    """A setting that is given as `--flag`, `--flag=true` or `--flag=false`."""
    return setting(
        flag, type=bool, is_flag=False, flag_value=True, default=default, metavar="[=false]", help=help
    )


def listed(parse: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    return lambda text: [parse(part) for part in text.strip(",").split(",")]


def list_setting(
    *flags: str, kind: str, parse: Callable[[str], Any], help: str
) -> Callable[[Function], Function]:
    """It may be repeated, and have commas. The command gets one tuple."""
    each = Parsed(kind, listed(parse))
    return setting(
        *flags, multiple=True, type=each, callback=lambda _, __, lists: tuple(chain(*lists)), help=help
    )


def parse_address(text: str) -> tuple[str, int]:
    from jobtide.connectors.hosts import split_address

    with suppress(ValueError):
        host, port = split_address(text)
        if port:
            return host, port
    raise ValueError(f"{text!r} must be HOST:PORT, such as 127.0.0.1:8080 or :8080")


def parse_host_name(text: str) -> str:
    if not re.fullmatch(r"[-\w.*]+", text, re.ASCII):
        raise ValueError(f"{text!r} must be a host's name with no port, such as jobtide.example or *.example")
    return text


def parse_namespace(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", text):
        raise ValueError(f"{text!r} must be a namespace's name: lower-case letters, digits and hyphens")
    return text


def parse_name(text: str) -> str:
    if len(text) > 253 or not re.fullmatch(r"[a-z0-9]([-a-z0-9.]*[a-z0-9])?", text):
        raise ValueError(f"{text!r} must be an object's name: lower-case letters, digits, hyphens and dots")
    return text


def parse_size(text: str) -> int:
    match = re.fullmatch(r"([1-9][0-9]{0,11}) ?(?:([kmg])(i?))?b?", text.lower())
    if not match:
        raise ValueError(f"{text!r} must be a number of bytes, such as 64MiB")
    return int(int(match[1]) * (1024 if match[3] else 1000) ** " kmg".index(match[2] or " "))


def parse_seconds(text: str) -> float:
    """A Go duration, or a bare number of seconds."""
    from jobtide.pipeline.specs.notation import parse_duration

    return parse_duration(text if text[-1:].isalpha() else f"{text}s")


def output_option(*formats: str) -> Callable[[Function], Function]:
    return click.option("-o", "--output", type=click.Choice(formats), default=formats[0], show_default=True)


def note(message: str) -> None:
    """One line on standard error. It may quote a file, a log or the cluster."""
    click.echo(f"jobtide: {printable(' '.join(message.split()))}", err=True)


def parse_target(text: str) -> tuple[str, str]:
    """`NAME`, or `PREFIX/NAME`."""
    prefix, slash, name = text.rpartition("/")
    return parse_namespace(prefix) if slash else "", parse_name(name)


@contextmanager
def uncollected() -> Iterator[None]:
    """While libraries or large files are read: collections would walk them over and over, for nothing."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
