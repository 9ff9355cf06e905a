"""The commands that need no running controller."""
