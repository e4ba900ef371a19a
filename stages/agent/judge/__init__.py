"""The model judge, for the modes that take a reading of a run."""
