"""Auditing the `python` protocol."""
