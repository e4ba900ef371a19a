"""The seven failure rules: pure functions of a trajectory, listed in `stages.agent.modes`."""
