"""Running agents' steps in a sandbox."""
