"""Trouble for a run that a test has started, and for its scripted server."""

import os
import socket
import threading
from contextlib import contextmanager, suppress

import psutil


@contextmanager
def refusing(server):
    """The server refuses connections, as while it restarts. Nobody else can take its port."""
    server.shutdown()
    server.socket.close()
    server.socket = socket.socket()
    server.server_bind()
    try:
        yield
    finally:
        server.server_activate()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()


def signal_all(pid, number, itself=True):
    """Signal a process and all below it, and then any that started meanwhile."""
    if itself:
        os.kill(pid, number)
    reached = set()
    for _ in range(2):
        for process in psutil.Process(pid).children(recursive=True):
            if process.pid not in reached:
                reached.add(process.pid)
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(number)
