"""What this machine knows that a shared log should not hold."""

import os
import socket


def private_values() -> dict[str, bytes]:
    """Return the secrets in this process's environment, and the name of this machine."""
    values = {
        f"the value of ${name}": value
        for name, value in os.environ.items()
        if any(word in name.upper() for word in ("KEY", "TOKEN", "SECRET", "PASSWORD"))
    }
    values["this machine's name"] = socket.gethostname()
    return {what: os.fsencode(value) for what, value in values.items() if len(value) >= 8}
