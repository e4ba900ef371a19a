"""Auditing the `external` protocol."""
