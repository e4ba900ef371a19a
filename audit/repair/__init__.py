"""Auditing the `repair` protocol."""
