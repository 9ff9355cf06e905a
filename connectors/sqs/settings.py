"""The `aws-sqs-queue` trigger's declaration."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar

from pydantic import Field

from jobtide.connectors.aws import keys as aws
from jobtide.connectors.hosts import Address, parse_base_url
from jobtide.connectors.keys import invalid, or_invalid
from jobtide.connectors.mailbox import Mailbox
from jobtide.connectors.queues import Context, Queue, ServerType, from_field
from jobtide.pipeline.specs.faults import Fault
from jobtide.pipeline.specs.notation import INT32_MAX
from jobtide.pipeline.specs.trigger import Evidence, PodIdentity, Source

FIFO = ".fifo"
_NAME = r"[\w-]{1,80}|[\w-]{1,75}\.fifo"
_QUEUE_URL = re.compile(rf"(?:https?://(?P<host>[^/@\s]+)/(?:[\w.-]+/){{1,3}})?(?P<name>{_NAME})/?", re.ASCII)


@dataclass(frozen=True, slots=True)
class Location:
    """As in the SDKs, requests go to the endpoint, and the queue's URL is only a field of theirs."""

    endpoint: str
    address: Address
    queue_url: str
    access: aws.Access


def name_of(queue_url: str) -> str:
    return parts["name"] if (parts := _QUEUE_URL.fullmatch(queue_url.strip())) else ""


class SqsSettings(ServerType):
    """The messages of an Amazon SQS queue."""

    EVIDENCE = Evidence.IN_FLIGHT | Evidence.STALE
    DISPATCHES = LONG_POLLS = True
    CLOUD = "aws"
    LIBRARIES, EXTRA = aws.LIBRARIES, aws.EXTRA
    PARAMETERS: ClassVar[dict[str, Source]] = {
        "queueURL": Source.METADATA | Source.ENVIRONMENT,
        "awsEndpoint": Source.METADATA | Source.REFERENCE,
        **aws.PARAMETERS,
    }
    REQUIRED: ClassVar[tuple[str, ...]] = ("queueURL",)
    SAMPLES: ClassVar[dict[str, tuple[str, ...]]] = {"queueURL": ("unknown",), **aws.SAMPLES}

    # These two name the queue. The connector takes the resolved value from the parameters.
    queue_url: str = Field("", alias="queueURL")
    queue_url_from_env: str = Field("", alias="queueURLFromEnv")

    queue_length: int = Field(5, gt=0, le=INT32_MAX)
    activation_queue_length: int = Field(0, ge=0, le=2**63 - 1)
    scale_on_in_flight: bool = True
    scale_on_delayed: bool = False

    target: ClassVar = from_field("queue_length", float)
    activation: ClassVar = from_field("activation_queue_length", float)
    counts_unacked: ClassVar = from_field("scale_on_in_flight", bool)

    @property
    def queue(self) -> str:
        return name_of(self.queue_url) or f"${self.queue_url_from_env or 'queueURL'}"

    def queue_in(self, parameters: Mapping[str, str]) -> str:
        return name_of(parameters.get("queueURL", ""))

    def identity(self, parameters: Mapping[str, str], asked: PodIdentity | None) -> PodIdentity | None:
        return aws.aws_identity(parameters, asked)

    def open(self, context: Context) -> Queue:
        from jobtide.connectors.sqs.queue import SqsQueue

        return SqsQueue(context, self.locate(context.parameters), counts_delayed=self.scale_on_delayed)

    def mailbox(self, context: Context) -> Mailbox:
        from jobtide.connectors.sqs.queue import SqsMailbox

        return SqsMailbox(context, self.locate(context.parameters))

    def locate(self, parameters: Mapping[str, str]) -> Location:
        queue = _QUEUE_URL.fullmatch(parameters.get("queueURL", "").strip())
        if not queue:
            raise invalid("queueURL must be https://sqs.REGION.amazonaws.com/ACCOUNT/NAME, or a queue's name")
        in_url = re.match(rf"sqs\.({aws.REGION})\.", queue["host"] or "")
        access = aws.parse_access(parameters, in_url[1] if in_url else "")
        given = parameters.get("awsEndpoint", "").strip()
        with or_invalid("awsEndpoint must be an http(s):// URL with no login or query in it"):
            endpoint, address = parse_base_url(given or f"https://{access.host_of('sqs')}")
        return Location(f"{endpoint}/", address, queue[0].rstrip("/"), access)

    def default_dead_letter(self, queue: str) -> str:
        stem = queue.removesuffix(FIFO)
        return f"{stem}-dead-letter{queue.removeprefix(stem)}"

    def check_dead_letter(self, name: str) -> None:
        is_known = self.queue_url or not name.startswith(self.queue)
        if is_known and not re.fullmatch(_NAME, name, re.ASCII):
            raise ValueError("must be a queue's name: up to 80 letters, digits, dashes and underscores")

    def keeps_order(self, queue: str) -> bool:
        return queue.endswith(FIFO)

    def cautions(self) -> Iterator[Fault]:
        if self.scale_on_delayed:
            yield Fault(
                ("scaleOnDelayed",), "a delayed message gets a Job that can't take it until it is due"
            )


TYPES = {"aws-sqs-queue": SqsSettings}
