"""Where programs run: a plain process, bubblewrap or Docker, behind one interface."""
