"""The `external` protocol: results that another harness produced."""
