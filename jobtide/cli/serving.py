"""What the commands share that reach brokers, or run until they are stopped."""

import asyncio
import gc
import logging
import os
from collections.abc import Coroutine, Iterable
from functools import wraps
from typing import Any, cast

import click

from jobtide.cli.values import Function, Parsed, list_setting, listed, parse_namespace, setting
from jobtide.connectors.hosts import HostPattern
from jobtide.connectors.identity import IdentityRules
from jobtide.connectors.topics import Topic, take_keys
from jobtide.controller.options import EventSource, open_topic


def parse_event_source(url: str) -> EventSource:
    url, taken = take_keys(url, ["namespace"])
    namespaces = [name for text in taken.get("namespace", ()) for name in listed(parse_namespace)(text)]
    return EventSource(open_topic(url), tuple(namespaces))


def distinct(topics: Iterable[Topic]) -> tuple[Topic, ...]:
    return tuple({topic.name: topic for topic in topics}.values())


TOPIC = Parsed("url", open_topic)
EVENT_SOURCE = Parsed("url", parse_event_source)


def namespace_option(function: Function) -> Function:
    help = "Serve this namespace only; repeatable. All by default."
    return list_setting("--namespace", "-n", "namespaces", kind="name", parse=parse_namespace, help=help)(
        function
    )


def access_options(function: Function) -> Function:
    """What ScaledJobs may reach, and with whose credentials."""
    help = "Serve ClusterTriggerAuthentications, with the Secrets and ConfigMaps of this namespace."
    secrets = setting("--cluster-secrets", type=Parsed("namespace", parse_namespace), help=help)
    help = "A broker that ScaledJobs may name, with * for any text; repeatable. Any by default."
    hosts = list_setting("--allow-host", kind="host[:port]", parse=HostPattern.parse, help=help)
    return hosts(secrets(identity_options(function)))


def _parse_service_url(text: str) -> str:
    from jobtide.connectors.hosts import parse_base_url

    try:
        return parse_base_url(text)[0]
    except ValueError:
        raise ValueError("must be an http(s):// URL with no login or query in it") from None


def identity_options(function: Function) -> Function:
    """The command gets them as one argument, `identity_rules`."""

    @list_setting(
        "--controller-identity",
        kind="namespace",
        parse=lambda text: text if text == "*" else parse_namespace(text),
        help="Let this namespace's ScaledJobs use the controller's cloud identity; repeatable, or * for all.",
    )
    @setting("--aws-sts-url", type=Parsed("url", _parse_service_url), help="By default the region's STS.")
    @setting(
        "--azure-authority-url", type=Parsed("url", _parse_service_url), help="By default the cloud's Entra."
    )
    @setting("--azure-tenant-id", metavar="ID", help="For ServiceAccounts that name no tenant.")
    @wraps(function)
    def command(controller_identity: tuple[str, ...], **options: Any) -> Any:
        texts = {
            key: options.pop(key) or "" for key in ("aws_sts_url", "azure_authority_url", "azure_tenant_id")
        }
        rules = IdentityRules(controller_identity, **texts, environment=os.environ)
        return function(identity_rules=rules, **options)

    return cast(Function, command)


def log_options(function: Function) -> Function:
    levels = click.Choice(["debug", "info", "warning", "error"], case_sensitive=False)
    formats = click.Choice(["json", "text"], case_sensitive=False)
    function = setting("--log-format", type=formats, default="json", show_default=True)(function)
    return setting("--log-level", type=levels, default="info", show_default=True)(function)


def serve(work: Coroutine[Any, Any, int | None], log_level: str, log_format: str) -> None:
    from jobtide.controller.logs import configure_logging

    configure_logging(log_level, log_format)
    gc.freeze()  # What is imported stays for good, and would lengthen each full collection.
    try:
        exit_code = asyncio.run(work)
    except ExceptionGroup:
        logging.getLogger("jobtide").exception("Stopping after an internal error")
        exit_code = 1
    if exit_code:
        raise click.exceptions.Exit(exit_code)
