"""The model judge, for the failure modes that no mechanical rule can detect."""
