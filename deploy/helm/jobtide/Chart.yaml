apiVersion: v2
name: jobtide
description: An event-driven autoscaler for queue-fed Kubernetes Jobs
type: application
version: 0.3.0
appVersion: 0.3.0
keywords: [autoscaling, jobs, kafka, rabbitmq]
