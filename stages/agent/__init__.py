"""The `agent` protocol, and the failure modes of any agent's runs."""
