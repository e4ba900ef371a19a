"""What a design can hope to find, before any trial."""
