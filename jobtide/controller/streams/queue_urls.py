"""A queue from its URL, for `jobtide relay`."""

from dataclasses import dataclass, field

from pydantic import ValidationError

from jobtide.connectors.kafka.settings import KafkaSettings
from jobtide.connectors.queues import TriggerType
from jobtide.connectors.rabbitmq.settings import RabbitSettings
from jobtide.connectors.urls import take_keys
from jobtide.pipeline.specs.faults import describe

_KAFKA_KEYS = ("consumerGroup", "offsetResetPolicy", "isolationLevel", "partitionLimitation")


@dataclass(frozen=True, slots=True)
class RelayedQueue:
    namespace: str
    name: str  # in its events
    settings: TriggerType
    parameters: dict[str, str] = field(repr=False)


def parse_queue_url(url: str) -> RelayedQueue:
    """A `ValueError` is one line with no credential in it."""
    url, taken = take_keys(url, ("namespace", "queue", *(_KAFKA_KEYS if url.startswith("kafka:") else ())))
    keys = {key: values[-1] for key, values in taken.items()}
    if "namespace" not in keys:
        raise ValueError("must say whose event triggers it is for, as in ?namespace=default")
    model: type[TriggerType]
    if url.startswith("kafka:"):
        from jobtide.connectors.kafka.endpoint import url_parameters

        model, parameters = KafkaSettings, url_parameters(url) | keys
        if "consumerGroup" not in keys:
            raise ValueError("must name the workers' group, as in ?consumerGroup=NAME")
    else:
        from jobtide.connectors.rabbitmq.endpoint import parse_url

        model = RabbitSettings
        parameters = {"queueName": keys.get("queue", "")} | parse_url(
            url, ("queueName", "exchange", "routingKey")
        )
        if not parameters["queueName"]:
            raise ValueError("must name the queue, as in ?queueName=NAME")
    try:
        settings = model.model_validate(parameters)
    except ValidationError as error:
        raise ValueError(describe(error, "query")) from None
    return RelayedQueue(keys["namespace"], keys.get("queue") or settings.queue, settings, parameters)
