class Access:
    """Who may read and write."""
