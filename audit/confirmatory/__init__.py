"""Whether a verdict is confirmatory, and its caveats. The log decides, not the author."""
