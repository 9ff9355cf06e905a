"""The running controller: connectors wired to the engine."""
