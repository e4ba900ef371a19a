"""The runner of the `external` protocol, which serves only dry runs."""
