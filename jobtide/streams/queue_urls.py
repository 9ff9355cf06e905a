"""A queue from its URL, for `jobtide relay`."""

from dataclasses import dataclass, field

from pydantic import ValidationError

from connectors.urls import take_keys
from pipeline.specs.base import describe
from pipeline.specs.kafka import KafkaSettings
from pipeline.specs.rabbitmq import RabbitSettings
from pipeline.specs.trigger import TriggerSettings

_KAFKA_KEYS = ("consumerGroup", "offsetResetPolicy", "isolationLevel", "partitionLimitation")


@dataclass(frozen=True, slots=True)
class RelayedQueue:
    type: str
    namespace: str
    settings: TriggerSettings
    parameters: dict[str, str] = field(repr=False)


def parse_queue_url(url: str) -> RelayedQueue:
    """A `ValueError` is one line with no credential in it."""
    url, taken = take_keys(url, ("namespace", *_KAFKA_KEYS) if url.startswith("kafka:") else ("namespace",))
    keys = {key: values[-1] for key, values in taken.items()}
    if "namespace" not in keys:
        raise ValueError("must say whose event triggers it is for, as in ?namespace=default")
    try:
        if url.startswith("kafka:"):
            from connectors.kafka.url import url_parameters

            parameters = url_parameters(url) | keys
            if "consumerGroup" not in keys:
                raise ValueError("must name the workers' group, as in ?consumerGroup=NAME")
            return RelayedQueue(
                "kafka", keys["namespace"], KafkaSettings.model_validate(parameters), parameters
            )
        from connectors.rabbitmq.url import parse_url

        parameters = parse_url(url, ("queueName", "exchange", "routingKey"))
        return RelayedQueue(
            "rabbitmq", keys["namespace"], RabbitSettings.model_validate(parameters), parameters
        )
    except ValidationError as error:
        raise ValueError(describe(error, "query")) from None
