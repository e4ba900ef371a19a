"""What `check` and `freeze` say about a design's models."""

from collections.abc import Collection, Iterator, Mapping
from urllib.parse import urlsplit

from ledger.stages.components import Versions, labels_of
from ledger.stages.models.dialects import DIALECTS
from ledger.stages.models.settings import Model

_OLLAMA_PORT = 11434


def model_faults(models: Mapping[str, Model], versions: Versions) -> Iterator[str]:
    """Yield each setting that the stage's version of its API cannot send."""
    for name, model in models.items():
        dialect, (label,) = DIALECTS.at(model.api, versions), labels_of(versions, model.api)
        if model.stream and not dialect.streams:
            (newest,) = labels_of(DIALECTS.newest([model.api]))
            yield f'{name}: {label} cannot stream; add components = ["{newest}"] to the design'
        for key in sorted(model.params.keys() & dialect.reserved):
            yield f"{name}: params.{key} cannot be set"


def model_warnings(
    models: Mapping[str, Model], repeats: int, judges: Collection[str]
) -> Iterator[str]:
    """Yield each setting that would quietly spoil the results."""
    for name, model in models.items():
        measured = not (model.helper or name in judges)  # a judge should repeat itself
        if measured and repeats > 1 and model.seed is not None and not model.seed_per_repeat:
            yield (
                f"All {repeats:,} repeats send model {name} the seed {model.seed}, so they may be "
                f"copies of one reply. To give each its own, set seed_per_repeat = true in "
                f"[models.{name}]."
            )
        if model.api != "ollama" and urlsplit(model.base_url or "").port == _OLLAMA_PORT:
            yield (
                f"Model {name} is on Ollama's port. Through this API, Ollama may cut a prompt that "
                f'is longer than its context without saying so. With api = "ollama" it refuses one.'
            )
