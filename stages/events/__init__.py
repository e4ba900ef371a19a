"""The events of a study, and the history that they add up to."""
