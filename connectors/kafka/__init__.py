"""Kafka, on aiokafka's connections, requests and record batches.

Its producer, consumer and admin client aren't used. They create the topics that they ask about, connect
to whatever a broker advertises, turn every failure to log in into one error, and retry without end.
"""
