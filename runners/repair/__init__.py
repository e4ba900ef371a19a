"""Running the `repair` protocol."""
