"""Topics from their URLs. Each broker's library is imported only if it is named."""

from jobtide.connectors.topics import Topic


def open_topic(url: str) -> Topic:
    """Connects to nothing yet. A `ValueError` is one line with no credential in it."""
    if url.startswith("kafka://"):
        from jobtide.connectors.kafka.topic import KafkaTopic

        return KafkaTopic.from_url(url)
    if url.startswith(("amqp://", "amqps://")):
        from jobtide.connectors.rabbitmq.topic import RabbitTopic

        return RabbitTopic.from_url(url)
    raise ValueError("must be amqp[s]://HOST/VHOST?exchange=NAME or kafka://HOST:PORT/TOPIC")
