"""Async sources of events and sinks for commands."""
