"""Real interpreters, old and new: installing them, and executing programs on them."""
