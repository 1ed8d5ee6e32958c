"""The files of one trained model and its variants, each made by a worker of its own."""

import hashlib
import shutil
import tempfile
import weakref
from pathlib import Path

from workbench.generate.predicting import predict_source, suffix_of
from workbench.jobs.job import TrainedModel
from workbench.knobs.inference import variant_name
from workbench.knobs.knob import Config
from workbench.measure.context import RunContext
from workbench.outline.requests import Answer, Request
from workbench.runtime import requests
from workbench.workers.launcher import shared_launcher


class ModelArtifacts:
    """Makes and keeps the files of a model's variants.

    They last as long as this does, so a result can save one after `close`.
    """

    def __init__(self, model: TrainedModel, train_seconds: float, context: RunContext) -> None:
        self.model, self.plan, self.train_seconds = model, model.plan, train_seconds
        self._pixels, self._hardware = model.pixels, context.hardware
        scratch = shared_launcher(context.hardware.python).folder
        self.folder = Path(tempfile.mkdtemp(prefix="models-", dir=scratch))
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        self.files: dict[str, Path] = {}  # by the variants' names
        self._zeros: dict[Path, float | None] = {}
        message = "Training the model briefly" if train_seconds else "Reading the model"
        request = requests.SaveOriginal(self.plan.script, self.folder, train_seconds)
        self.original = _ask(context, message, request, train_seconds)

    def make(
        self, options: Config, seconds: float, context: RunContext
    ) -> tuple[Path, float | None]:
        """Make a variant's file, and return it with its share of zeros."""
        if not (options["prune"] or options["quantize"] == "qat"):
            seconds = 0
        content = [options[name] for name in ("model", "quantize", "prune", "fold_batch_norm")]
        stem = hashlib.sha256(repr((content, seconds)).encode()).hexdigest()[:12]
        file = self.folder / f"{stem}{suffix_of(options['runtime'])}"
        if file not in self._zeros:
            message = f"{'Fine-tuning' if seconds else 'Converting'}: {variant_name(options)}"
            request = requests.MakeVariant(
                self.plan.script, self.original, dict(options), file, seconds
            )
            self._zeros[file] = _ask(context, message, request, seconds)
        self.files[variant_name(options)] = file
        return file, self._zeros[file]

    def code(self, options: Config, file_name: str) -> str:
        pixels = None if options["model"] else self._pixels
        return predict_source(options, file_name, self.original, pixels, self._hardware)


def _ask(context: RunContext, message: str, request: Request[Answer], seconds: float) -> Answer:
    def on_wait(waited: float) -> None:
        context.monitor.check()
        context.on_wait(waited if waited < 1 else max(1, waited - 2 * seconds))  # it is training

    with context.device_lock(timing=False):
        context.monitor.report("studying", message)
        return context.ask_once(request, on_wait)[0]
