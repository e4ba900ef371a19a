"""The doors: the command line and the web. They parse, call and render."""
