"""A function for each page. Each takes a Visit, and reads a bounded part of the study."""
