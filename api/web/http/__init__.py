"""The HTTP API, and the guards in front of every route."""
