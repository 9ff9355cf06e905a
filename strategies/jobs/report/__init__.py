"""Saying what is going on: the verdict on a ScaledJob's health, what it is doing, and its status."""
