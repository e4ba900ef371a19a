"""The `python` protocol: each trial is a call of the user's own function."""
