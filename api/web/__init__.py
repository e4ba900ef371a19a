"""The read-only site that `ledger serve` opens."""
