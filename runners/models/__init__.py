"""Calling models over HTTP, with every attempt recorded."""
