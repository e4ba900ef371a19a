"""Checking and summing up agents' runs."""
