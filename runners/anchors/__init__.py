"""Getting outside evidence for a checkpoint."""
