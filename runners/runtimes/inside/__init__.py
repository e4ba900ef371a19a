"""The parts of a worker. They keep to Python 3.7 and the standard library."""
