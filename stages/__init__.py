"""What a design means: its schema, its plan of trials, its freeze, and the events of a study."""
