"""The `nats-jetstream` trigger, which reads a server's monitoring endpoint."""
