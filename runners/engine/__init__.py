"""Running, resuming and replaying trials, whatever their protocol."""
