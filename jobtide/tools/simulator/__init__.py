"""A broker, a cluster and workers in simulated time, around the real engine."""
