"""What a design plans, as `check`, `freeze` and `amend` all report it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

from ledger.api.use_cases.base import Result

if TYPE_CHECKING:
    from ledger.stages.design.frozen import FrozenDesign


class Plan(Result, frozen=True):
    stage: str
    trials: int
    items: int
    clusters: int
    conditions: int
    repeats: int
    hypotheses: int
    models: list[str]
    files: list[str]
    sealed_files: list[str]
    components: list[str]

    @classmethod
    def of(cls, frozen: FrozenDesign, **rest: Any) -> Self:
        """`rest` has the fields that a subclass adds."""
        from ledger.stages.components import labels_of

        design, files = frozen.design, frozen.manifest.files
        return cls(
            stage=frozen.stage,
            trials=frozen.planned,
            items=len(frozen.roster),
            clusters=len({item.cluster for item in frozen.roster}),
            conditions=len(frozen.conditions),
            repeats=design.repeats,
            hypotheses=len(design.hypotheses),
            models=list(design.models),
            files=sorted(map(frozen.name, files)),
            sealed_files=sorted(frozen.name(path) for path in files if files[path].fingerprint),
            components=labels_of(frozen.versions),
            **rest,
        )
