"""A module for each format of log. `registry` lists them."""
