"""Kafka, on aiokafka's requests and record batches. The way in is settings.py.

Its producer, consumer and admin client aren't used. They create the topics that they ask about, connect
to whatever a broker advertises, turn every failure to log in into one error, retry without end, and
put no bound on a reply.
"""
