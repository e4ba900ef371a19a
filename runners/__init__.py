"""Every effect: trials, runtimes, users' code. What happens here is recorded in the log."""
