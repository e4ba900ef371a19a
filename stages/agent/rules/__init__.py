"""The seven rules: pure functions of a trajectory. `stages.agent.modes` lists them."""
