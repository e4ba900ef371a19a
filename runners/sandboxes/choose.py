"""Choosing a sandbox, from what the user asked for and whose code it is."""

from ledger import InputError
from ledger.runners.sandboxes.bubblewrap import BubblewrapSandbox
from ledger.runners.sandboxes.process import ProcessSandbox
from ledger.runners.sandboxes.sandbox import Sandbox, SandboxError

_WAYS_OUT = (
    "Use --sandbox bubblewrap, or --sandbox docker with --image; or read the code, then pass "
    "--trust to run it with your own rights, unless a model wrote it"
)


def choose(
    name: str | None, image: str | None = None, *, untrusted: bool = False, trust: bool = False
) -> Sandbox:
    """Return the named sandbox, once it is seen to work. An image makes Docker the default."""
    if image and name not in (None, "docker"):
        raise InputError(f"--image is for Docker; leave it out with --sandbox {name}")
    isolate = untrusted and not trust
    match name or ("docker" if image else None):
        case "docker" if image:
            from ledger.runners.sandboxes.docker import DockerSandbox  # the SDK is slow to import

            return DockerSandbox(image)
        case "docker":
            raise InputError(
                "--sandbox docker needs an image with glibc, such as --image debian:stable-slim"
            )
        case "bubblewrap":
            return BubblewrapSandbox()
        case "process" if isolate:
            raise InputError(f"this code is not yours, and a process isolates nothing. {_WAYS_OUT}")
        case None if isolate:
            try:
                return BubblewrapSandbox()
            except SandboxError as error:
                raise InputError(
                    f"this code is not yours, so it needs isolation, but {error}. {_WAYS_OUT}"
                ) from None
        case "process" | None:
            return ProcessSandbox()
    raise InputError(f"no sandbox {name!r}: expected process, bubblewrap or docker")
