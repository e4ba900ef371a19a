"""From a verified study to its counts, estimates and verdicts."""
