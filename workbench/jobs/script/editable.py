"""The user's script as something that knobs can read and edit."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from workbench.edit import Unplaceable, edited
from workbench.edit.patch import Patches
from workbench.errors import WorkbenchError
from workbench.jobs.script import epochs, features, obstacles, reading
from workbench.knobs import own_caches
from workbench.knobs.checklist import BUILT_IN, Checklist
from workbench.knobs.knob import Config, Hardware, Situation
from workbench.outline.captured import Captured
from workbench.outline.outline import Outline, Site

# The knobs that can be stated as an edit, each with a value with which to try placing it.
EDITS: dict[str, Any] = {
    "tfrecords": True,
    "prefetch": "auto",
    "num_parallel_calls": "auto",
    "cache": True,
    "data_defaults": False,
    "amp": "bfloat16",
    "batch_size": 8,
    "multiple_of_8": True,
    "tf_function": True,
    "xla": True,
    "lr_finder": True,
    "learning_rate": 0.0123,
    "intra_op_threads": 1,
    "inter_op_threads": 1,
    "data_threads": 1,
    "deterministic": False,
    "data_fusion": True,
    "continuous_epochs": True,
    "validation_batch_size": 256,
    "shuffle_first": True,
    "vectorize_map": True,
    "generator_workers": 2,
    "steps_per_execution": 2,
    "onednn": True,
    "fused_batch_norm": True,
    "fused_optimizer": True,
    "pointwise_matmul": True,
    "frozen_features": True,
    "frozen_augmentation": True,
    "fold_frozen": True,
    "unroll_rnn": True,
    "tf32": False,
}
NO_EDIT = "It rebuilds a part of the job, so it cannot be made as an edit of your script."


class EditableScript:
    """`texts` are by absolute path, the main script first. `place` words a site for the user."""

    def __init__(
        self,
        captured: Captured,
        texts: Mapping[str, str],
        hardware: Hardware,
        place: Callable[[Site], str] = str,
    ) -> None:
        self._texts, self._place = dict(texts), place
        self._sources = Patches(self._texts)  # only read
        self.captured = reading.with_helpers_folded(captured, self._sources)
        self.situation = _situation(self.captured, hardware)
        own = {"cache": self._cache, "tfrecords": self._records}
        self.checklist = Checklist(
            dataclasses.replace(knob, apply=own.get(knob.name, knob.apply)) for knob in BUILT_IN
        )
        self._plain = reading.outline_of(self.captured, self.situation, self._sources)
        values = reading.values_as_written(self._plain, self._sources)
        self._written = {**self.checklist.defaults(), **values}
        self._reasons: dict[str, str | None] = {}
        self._by_hand: set[str] = set()

    def as_written(self) -> dict[str, Any]:
        """Each knob's value as the script stands."""
        return dict(self._written)

    def outline(self, config: Config) -> Outline:
        # A statement that the script has is made afresh, so that turning its knob off removes it.
        defaults = {name: self.checklist[name].default for name in reading.STATEMENTS}
        config = {**self._written, **config}
        return self.checklist.apply(self._plain, config, {**self._written, **defaults})

    def texts(self, config: Config) -> dict[str, str]:
        """The files that differ from the user's. Raises WorkbenchError with advice and its line."""
        for name, value in config.items():
            if value != self._written[name] and (reason := self._does_not_apply(name)):
                raise WorkbenchError(f"{name} cannot be changed. {reason}")
        try:
            return self._edited(config)
        except Unplaceable as error:
            raise WorkbenchError(self._worded(error)) from None

    def changes_data(self, knobs: Config) -> bool:
        """Whether these change which batches the loop gets, and not only what it does with them."""
        old, new = (
            (
                x.train,
                x.validation,
                x.batch_size,
                x.fit,
                [s for s in x.statements if s.when == "fit"],
            )
            for x in (self.outline({}), self.outline(knobs))
        )
        return old != new

    def unavailable(self, name: str) -> str | None:
        """Why a knob does not apply, or what to do by hand where it cannot be placed."""
        if name not in self._reasons:
            reason = self._does_not_apply(name)
            if not reason and (reason := self._cannot_be_placed(name)):
                self._by_hand.add(name)
            self._reasons[name] = reason
        return self._reasons[name]

    def by_hand(self, name: str) -> bool:
        """Whether the knob applies, and only cannot be placed."""
        return bool(self.unavailable(name)) and name in self._by_hand

    def _edited(self, config: Config) -> dict[str, str]:
        before, after = self.outline({}), self.outline(config)
        obstacles.check_meaning(self.captured, before, after)
        epochs.check_meaning(self.captured, after)
        return edited(self._texts, self.captured, before, after)

    def _does_not_apply(self, name: str) -> str | None:
        if name not in EDITS:
            return NO_EDIT
        try:
            obstacles.check_applies(name, self.captured, self._sources)
            epochs.check_applies(name, self.captured)
        except Unplaceable as error:
            return self._worded(error)
        return self.checklist[name].unavailable(self.situation)

    def _cannot_be_placed(self, name: str) -> str | None:
        knob = self.checklist[name]
        value = knob.default if EDITS[name] == self._written[name] else EDITS[name]
        reason = self._obstacle({name: value, **({"tf_function": True} if name == "xla" else {})})
        if reason and name == "cache" and value and not self._obstacle({name: "disk"}):
            return None
        return reason

    def _obstacle(self, config: Config) -> str | None:
        try:
            edited(self._texts, self.captured, self.outline({}), self.outline(config))
        except Unplaceable as error:
            return self._worded(error)
        return None

    def _cache(self, outline: Outline, value: Any) -> Outline:
        """Whether a cache would fill, and fit, depends on what was captured."""
        if not value:
            return outline.with_pipelines(lambda each: tuple(s for s in each if s.kind != "cache"))
        if not self._written["cache"]:
            train, validation = obstacles.cached_pipelines(self.captured, outline)
            outline = dataclasses.replace(outline, train=train, validation=validation)
        obstacles.check_storable(self.captured, outline, value == "disk")
        return outline.with_each("cache", lambda stage: own_caches.stored(stage, value == "disk"))

    def _records(self, outline: Outline, value: Any) -> Outline:
        return outline.with_storage(sharded=value)

    def _worded(self, error: Unplaceable) -> str:
        return f"{self._place(error.site)}: {error.advice}" if error.site else error.advice


def _situation(captured: Captured, hardware: Hardware) -> Situation:
    train = captured.train
    return Situation(
        hardware,
        already_records=any("TFRecord" in stage.kind for stage in train.stages),
        unknown_length=train.batches is None and not train.endless,
        zips_sources=any(stage.kind == "zip" for stage in train.stages),
        compiled=True,
        scheduled=captured.learning_rate is None,
        has_batch_norm=captured.model.has_batch_norm,
        model_work=features.model_work(captured),
        fixed_image_size=True,
        batch_size=captured.batch_size,
        examples=train.examples,
        endless=train.endless,
        epoch=epochs.epoch_of(captured),
    )
