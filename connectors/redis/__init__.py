"""The Redis triggers: lists and streams, on one server, behind sentinels or in a cluster."""
