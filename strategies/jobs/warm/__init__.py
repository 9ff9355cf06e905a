"""`targetWait`: keeping Jobs warm, so that a message needn't wait for a pod to start.

forecast    how many messages may come while a Job starts
pool        learning how long that is, and the size that follows
dispatched  making and deleting the warm Jobs of dispatch; under `exact` they are part of its plan
"""
