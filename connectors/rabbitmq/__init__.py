"""Watches RabbitMQ queues over AMQP 0-9-1. The way in is `connector.RabbitConnector`."""
