"""Running the `prompt` protocol."""
