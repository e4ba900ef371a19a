"""Method 1 of the statistics. The same input gives the same bytes on every machine."""
