"""The Kubernetes API as a source of events and a sink for commands."""
