"""The stages that decide."""
