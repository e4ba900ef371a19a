"""Importing results into an `external` stage."""
