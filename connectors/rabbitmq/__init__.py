"""RabbitMQ, over AMQP 0-9-1 and the management API. The way in is settings.py."""
