"""Reading the results that other harnesses produced."""
