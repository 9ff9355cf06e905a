"""Logging in to AWS, for SQS and for Kafka on MSK."""
