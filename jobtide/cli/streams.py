"""`relay` and `tail`, the two ends of `run --events` and `run --decisions`."""

from typing import TYPE_CHECKING, Any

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
from jobtide.cli.values import Parsed, note, output_option, parse_namespace, setting
from jobtide.connectors.topics import Topic
from jobtide.controller.options import RunOptions

if TYPE_CHECKING:
    from jobtide.controller.relay import RelayedQueue


def _parse_queue(url: str) -> "RelayedQueue":
    from jobtide.controller.relay import parse_queue_url

    queue = parse_queue_url(url)
    parse_namespace(queue.namespace)
    return queue


@click.command()
@setting("--events", multiple=True, required=True, type=EVENT_SOURCE, help="Publish here; repeatable.")
@setting(
    "--queue",
    multiple=True,
    type=Parsed("url", _parse_queue),
    help="Report this queue too; repeatable. amqp://HOST/VHOST?namespace=NS&queueName=NAME or"
    " kafka://HOST:PORT/TOPIC?namespace=NS&consumerGroup=NAME",
)
@namespace_option
@access_options
@log_options
def relay(queue: tuple["RelayedQueue", ...], log_level: str, log_format: str, **given: Any) -> None:
    """Publish pod and depth events, for `run --events`.

    It reports the pods of jobtide's Jobs, the queues that ScaledJobs name, and each --queue.
    """
    from jobtide.controller.relay import run_relay

    options = RunOptions(**given)
    serve(run_relay(options, distinct(each.topic for each in options.events), queue), log_level, log_format)


@click.command()
@click.argument("url", type=TOPIC, required=False)
@setting("--decisions", multiple=True, type=TOPIC, help="The same as URL.")
@click.option("-n", "--namespace", "namespaces", multiple=True, help="Show this namespace only; repeatable.")
@output_option("text", "json")
def tail(url: Topic | None, decisions: tuple[Topic, ...], namespaces: tuple[str, ...], output: str) -> None:
    """Follow the decisions that `run --decisions URL` publishes, from now on."""
    topic = url or next(iter(decisions), None)
    if topic is None:
        raise click.UsageError("name the topic: jobtide tail URL, or set JOBTIDE_DECISIONS")

    from jobtide.pipeline.decisions import Decision
    from jobtide.tools.tail import follow_until_stopped
    from jobtide.views.terminal.decisions import decision_printer

    print_decision = decision_printer(output)

    def show(decision: Decision) -> None:
        if not namespaces or decision.data.get("namespace") in namespaces:
            print_decision(decision)

    serve(follow_until_stopped(topic, show, note), "info", "text")
