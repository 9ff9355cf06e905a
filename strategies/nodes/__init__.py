"""Which nodes can go, and their drains."""
