"""Reading the logs of other agent harnesses as trajectories."""
