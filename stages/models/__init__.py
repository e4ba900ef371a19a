"""Model calls as values: what is asked, what came back, and each API's way to write both."""
