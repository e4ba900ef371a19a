"""Pure functions of a verified log: protocol checks, statistics, tables and reports."""
