"""A function for each page. Each takes a PageContext, and reads a bounded part of the study."""
