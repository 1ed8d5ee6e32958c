"""Asks a throwaway worker what the user's own code builds."""

from dataclasses import replace
from typing import Any

from workbench.common.stamps import file_stamp
from workbench.generate.render import DatasetEdits, JobSpec
from workbench.jobs.context import JobContext
from workbench.jobs.generated.outlines import script_for
from workbench.knobs.knob import Config
from workbench.outline.job import ModelFacts, PipelineFacts
from workbench.outline.requests import Answer, InspectModel, InspectPipeline, Request


class Inspector:
    """Remembers its answers for as long as the modules that the code imported are unchanged."""

    def __init__(self) -> None:
        self._answers: dict[Request[Any], Any] = {}
        self._files: dict[str, tuple[int, int]] = {}

    def forget_if_outdated(self) -> None:
        if any(file_stamp(file) != stamp for file, stamp in self._files.items()):
            self._answers, self._files = {}, {}

    def ask(self, context: JobContext, request: Request[Answer]) -> Answer:
        if request not in self._answers:
            self._answers[request], files = context.inspect(request)
            self._files.update(files)
        return self._answers[request]


def _bare(spec: JobSpec) -> JobSpec:
    return replace(spec, pipeline=None, inside=None, edits=DatasetEdits())


def pipeline_facts(
    spec: JobSpec, config: Config, inspector: Inspector, context: JobContext
) -> PipelineFacts:
    job = spec.job
    takes_classes = "num_classes" in getattr(job.model, "parameters", ()) or not job.own_model
    count = takes_classes and not spec.num_classes
    script = script_for(_bare(spec), config)  # as written, with no knob around it
    return inspector.ask(context, InspectPipeline(script, count))


def model_facts(
    spec: JobSpec, config: Config, inspector: Inspector, context: JobContext
) -> ModelFacts:
    job = spec.job
    script = script_for(replace(_bare(spec), model=ModelFacts()), config)
    request = InspectModel(script, bool(job.dataset), bool(job.loss), spec.num_classes)
    return inspector.ask(context, request)
