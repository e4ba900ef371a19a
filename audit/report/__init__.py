"""A report: one document made from a verified study, and a renderer for each format."""
