"""Events in and decisions out, over either broker."""
