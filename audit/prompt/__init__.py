"""Auditing the `prompt` protocol."""
