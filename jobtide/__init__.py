"""An event-driven autoscaler for queue-fed Kubernetes Jobs."""
