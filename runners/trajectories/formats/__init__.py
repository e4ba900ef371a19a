"""A module for each format of log. `read.FORMATS` lists them."""
