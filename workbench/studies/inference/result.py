"""The variants that were measured, and the choice among them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from workbench.common.drawing import Result
from workbench.common.writing import file_path, replace_file
from workbench.errors import WorkbenchError, format_bytes
from workbench.generate.predicting import SUFFIXES
from workbench.knobs.values import Number, checked
from workbench.measure import sentences
from workbench.runtime.protocol import FailureKind
from workbench.studies.inference.artifacts import ModelArtifacts


@dataclass(frozen=True)
class Variant:
    """One measured form of the model.

    Latencies are at batch 1. `speedup` is against the original under tf.function.
    """

    name: str
    options: Mapping[str, Any]
    bytes: int | None = None
    gzipped_bytes: int | None = None
    latency_ms: float | None = None  # the median
    latency_p95_ms: float | None = None
    speedup: float | None = None
    low: float | None = None
    high: float | None = None
    examples_per_second: float | None = None  # at the study's batch size
    accuracy: float | None = None
    accuracy_low: float | None = None
    accuracy_high: float | None = None
    agreement: float | None = None  # with the original's predicted classes
    largest_difference: float | None = None  # from the original's outputs
    zeros: float | None = None  # their share of the kernels' weights
    one_class: bool = False  # it predicts the same for every example
    best: bool = False  # no other is as fast, as small and as accurate
    code: str = ""
    warning: str | None = None
    error: str | None = None

    @property
    def quality(self) -> float | None:
        return self.agreement if self.accuracy is None else self.accuracy

    @property
    def remarks(self) -> list[str]:
        flagged = "It predicts one class for everything." if self.one_class else None
        failed = self.error and f"Failed. {self.error}"
        return [f"{self.name}: {text}" for text in (failed, flagged, self.warning) if text]

    def __str__(self) -> str:
        if self.latency_ms is None:
            return f"{self.name}: failed."
        text = f"{self.name}: {self.latency_ms:.3g} ms, {format_bytes(self.bytes or 0)}"
        if self.accuracy is not None:
            return f"{text}, {self.accuracy:.1%} accurate"
        return text if self.agreement is None else f"{text}, {self.agreement:.1%} in agreement"


@dataclass(frozen=True, repr=False)
class Inference(Result):
    """The measured variants of a model, of which the first is the original."""

    variants: tuple[Variant, ...] = ()
    batch_size: int = 32
    examples: int = 0  # that accuracy and agreement were measured on
    error: str | None = None
    notes: tuple[str, ...] = ()
    error_kind: FailureKind | None = None
    _artifacts: ModelArtifacts | None = field(default=None, compare=False)
    _files: Mapping[str, Path] = field(default_factory=dict, compare=False)

    @property
    def measured(self) -> list[Variant]:
        return [variant for variant in self.variants if variant.latency_ms]

    def fastest(self, within: float = 0.01) -> Variant:
        """Return the variant with the lowest latency, among those about as good as the original.

        Args:
            within: The share of accuracy, or else of agreement, that may be lost.
        """
        if (within := checked("within", Number(or_zero=True), within)) >= 1:
            raise WorkbenchError("within is a share: 0.01 is one point of accuracy.")
        if not self.measured:
            raise WorkbenchError(f"No variant was measured. {self.error or ''}".strip())
        original = self.measured[0]
        least = (original.quality or 0) - within - 1e-9
        close = [
            variant
            for variant in self.measured[1:]
            if variant.quality is not None and variant.quality >= least and not variant.one_class
        ]
        return min([original, *close], key=lambda variant: variant.latency_ms or 0)

    def save(self, path: str | os.PathLike[str], variant: Variant | str | None = None) -> Path:
        """Write a variant's file, and NAME_predict.py which runs it.

        Args:
            path: The file to write. The variant's own ending is added.
            variant: One of `measured`, or its name. By default `fastest()`.
        """
        file, name = file_path(path), getattr(variant, "name", variant) or self.fastest().name
        named = {each.name: each for each in self.measured}
        if name not in named:
            raise WorkbenchError(f"There is no variant {name!r}. Choose from: {', '.join(named)}.")
        if self._artifacts is None or not (source := self._files[str(name)]).exists():
            raise WorkbenchError("A saved study holds no model files. Run inference() again.")
        if file.suffix != source.suffix:
            if file.suffix in SUFFIXES:
                raise WorkbenchError(f"{name} is a {source.suffix} file. Leave the ending out.")
            file = file.with_name(file.name + source.suffix)
        code = self._artifacts.code(named[str(name)].options, file.name).encode()
        lines = file.with_name(f"{file.stem}_predict.py")
        for target, content in ((file, source.read_bytes()), (lines, code)):
            replace_file(target, content)
        return file

    @property
    def headline(self) -> str:
        if not self.measured:
            return f"Nothing was measured. {self.error or ''}".strip()
        if any(variant.options["model"] for variant in self.measured):
            return f"The fastest is {min(self.measured, key=lambda each: each.latency_ms or 0)}."
        if self.measured[0].quality is None:
            return "The outputs are not classes, so judge each variant by its largest_difference."
        best = self.fastest()
        basis = "agreement" if best.accuracy is None else "accuracy"
        gain = sentences.factor((self.measured[0].latency_ms or 0) / (best.latency_ms or 1))
        return f"The fastest within 1 point of {basis} is {best}: {gain}x the original's speed."

    @property
    def remarks(self) -> list[str]:
        return [*(text for variant in self.variants for text in variant.remarks), *self.notes]

    def __str__(self) -> str:
        return "\n".join([self.headline, *map(str, self.measured), *self.remarks])


def with_best_marked(variants: Sequence[Variant]) -> tuple[Variant, ...]:
    def costs(variant: Variant) -> tuple[float, ...]:
        return variant.latency_ms or 0, variant.bytes or 0, -(variant.quality or 0)

    sound = [each for each in variants if each.latency_ms and not each.one_class]

    def beaten(variant: Variant) -> bool:
        others = (costs(other) for other in sound if costs(other) != costs(variant))
        return any(all(a <= b for a, b in zip(o, costs(variant), strict=True)) for o in others)

    return tuple(replace(each, best=each in sound and not beaten(each)) for each in variants)
