"""Checking a user's own migration: reading what they name, and executing it."""
