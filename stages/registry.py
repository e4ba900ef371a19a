"""The protocols, which are the kinds of trial.

A protocol has a folder of its name in each layer. For `prompt`, the folders hold `PromptProtocol`
in `stages/prompt/protocol.py`, `PromptRunner` in `runners/prompt/runner.py` and `PromptAuditor` in
`audit/prompt/auditor.py`. Each is imported on first use, so a command loads only what it needs.
"""

from importlib import import_module
from typing import TypeVar

PROTOCOLS = (
    "python",
    "prompt",
    "external",
    "repair",
    "agent",
)

T = TypeVar("T")


def implementation(kind: str, base: type[T]) -> type[T]:
    """Return the protocol's subclass of `base`, which is `Protocol`, `Runner` or `Auditor`."""
    layer = ".".join(base.__module__.split(".")[:2])
    module = import_module(f"{layer}.{kind}.{base.__name__.lower()}")
    subclass: type[T] = getattr(module, kind.title() + base.__name__)
    return subclass
