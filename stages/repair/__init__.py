"""The `repair` protocol: which release gates stop wrong repairs after a runtime migration."""
