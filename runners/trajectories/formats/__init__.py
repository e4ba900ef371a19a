"""A module for each format of log. `table` lists them."""
