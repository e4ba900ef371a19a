"""A design: its schema, its plan of trials, and its frozen form."""
