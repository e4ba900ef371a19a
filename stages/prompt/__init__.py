"""The `prompt` protocol: a template, a model's reply, and a score."""
