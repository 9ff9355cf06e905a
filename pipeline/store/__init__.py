"""The reactive store: what is known, and how each event changes it."""
