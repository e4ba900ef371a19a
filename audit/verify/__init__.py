"""Checking that a log kept the protocol, and recomputing its outcomes."""
