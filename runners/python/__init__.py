"""Running the `python` protocol."""
