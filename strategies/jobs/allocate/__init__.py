"""Allocate: how many of the Jobs that are wanted may start now."""
