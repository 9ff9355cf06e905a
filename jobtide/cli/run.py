from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any, get_args

import click

from jobtide.cli.serving import (
    EVENT_SOURCE,
    TOPIC,
    access_options,
    distinct,
    log_options,
    namespace_option,
    serve,
)
from jobtide.cli.values import (
    Parsed,
    list_setting,
    parse_address,
    parse_host_name,
    parse_name,
    parse_size,
    setting,
    switch,
)
from jobtide.connectors.topics import Topic
from jobtide.controller.options import RunOptions, open_topic
from jobtide.pipeline.records.nodes.selectors import Selector, parse_selector
from jobtide.pipeline.records.scaled_job import KedaRole


def _parse_log(text: str) -> Path | Topic:
    if text.startswith("kafka://"):
        return open_topic(text)
    if "://" in text:
        raise ValueError("must be a file or kafka://HOST:PORT/TOPIC")
    return Path(text)


def _default_lease(namespaces: tuple[str, ...], selector: Selector) -> str:
    """Installations that serve different ScaledJobs must not stand by for each other."""
    scope = [*namespaces, *(f"{each.key} {each.operator} {sorted(each.values)}" for each in selector)]
    return f"jobtide-{sha256(repr(sorted(set(scope))).encode()).hexdigest()[:8]}" if scope else "jobtide"


@click.command()
@namespace_option
@setting(
    "--selector",
    "-l",
    type=Parsed("labels", parse_selector),
    default=(),
    help="Serve only the ScaledJobs with these labels, such as team=video.",
)
@switch(
    "--scale-down", default=None, help="Act on ScaleDownPolicies. On by default, but off with --selector."
)
@switch("--leader-elect", default=False, help="Stand by until this process holds the Lease.")
@setting(
    "--lease-name",
    type=Parsed("name", parse_name),
    help="The Lease's name. By default jobtide, with a suffix for any --namespace and --selector.",
)
@setting("--http", type=Parsed("host:port", parse_address), help="Serve /healthz, /readyz and /metrics here.")
@setting("--dashboard", type=Parsed("host:port", parse_address), help="Serve the dashboard here.")
@list_setting(
    "--dashboard-host",
    kind="name",
    parse=parse_host_name,
    help="A name that the dashboard answers to, besides localhost and IP addresses; repeatable.",
)
@switch("--dry-run", default=False, help="Decide and log, but write nothing to the cluster.")
@setting(
    "--keda",
    type=click.Choice(get_args(KedaRole)),
    help="Also decide on KEDA's ScaledJobs. shadow writes nothing for them; takeover runs those that are"
    " annotated for it.",
)
@access_options
@setting(
    "--events",
    multiple=True,
    type=EVENT_SOURCE,
    help="Take depth, pod and claim events from here; repeatable.",
)
@switch("--pod-watch", default=True, help="With false, pods are known from --events alone.")
@setting("--decisions", multiple=True, type=TOPIC, help="Publish decisions here; repeatable.")
@setting("--record", type=Parsed("file|url", _parse_log), help="Record the run to a file or a Kafka topic.")
@setting(
    "--record-max-size",
    type=Parsed("size", parse_size),
    default="64MiB",
    show_default=True,
    help="Begin a new part of the log, with a snapshot, after this much.",
)
@setting(
    "--record-keep", type=click.IntRange(1, 1000), default=5, show_default=True, help="Older files to keep."
)
@log_options
def run(
    scale_down: bool | None,
    leader_elect: bool,
    lease_name: str | None,
    log_level: str,
    log_format: str,
    **given: Any,
) -> None:
    """Run the controller, on KUBECONFIG or in-cluster credentials.

    A URL is amqp[s]://USER:PASSWORD@HOST/VHOST?exchange=NAME or kafka://HOST:PORT/TOPIC.
    """
    options = RunOptions(**given)
    if not options.pod_watch and not options.events:
        raise click.UsageError("--pod-watch=false needs --events, or nothing would be known of pods")
    if len(distinct(each.topic for each in options.events)) < len(options.events):
        raise click.UsageError("--events names one topic twice: give its namespaces as namespace=a,b")

    from jobtide.controller.run import run_controller

    if leader_elect and not options.dry_run:  # a dry run must never take the Lease from a real one
        options = replace(options, lease=lease_name or _default_lease(options.namespaces, options.selector))
    scale_down = not options.selector if scale_down is None else scale_down
    options = replace(options, scale_down=scale_down, decisions=distinct(options.decisions))
    serve(run_controller(options), log_level, log_format)
