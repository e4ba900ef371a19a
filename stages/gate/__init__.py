"""`ledger gate`: a user's own migration, which needs no design."""
