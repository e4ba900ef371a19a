"""From trials to decisions. Verification recomputes an early stop with this, so it lies below."""
