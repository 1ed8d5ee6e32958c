"""Answers requests about a generated script. `outline.script` says what that must define."""

from pathlib import Path
from typing import Any

from workbench.outline.requests import InspectModel, InspectPipeline, Request
from workbench.runtime import inspection, learning, racing, requests, steps
from workbench.runtime.fitting import drive
from workbench.runtime.guard_settings import GuardSettings
from workbench.runtime.inference import making, serving
from workbench.runtime.kernel import Kernel
from workbench.runtime.loaded import LoadedJob


def serve(kernel: Kernel, folder: Path, guard: GuardSettings) -> None:
    job = LoadedJob(folder, guard)

    def handle(request: Request[Any]) -> Any:
        job.step_seconds = kernel.message.step_seconds
        return _handle(job, request)

    drive(kernel.answer(handle))


def _handle(job: LoadedJob, request: Request[Any]) -> Any:
    match request:
        case requests.Serve(script):
            return job.run_sections(script)  # the set-up of a server never returns
        case InspectPipeline(script, count_classes):
            return inspection.inspect_pipeline(job, script, count_classes)
        case InspectModel(script, own_pipeline, loss_given, num_classes):
            return inspection.inspect_model(job, script, own_pipeline, loss_given, num_classes)
        case requests.Start(script):
            return steps.start(job, script)
        case requests.Rest():
            return steps.rest(job)
        case requests.TimeBlock(seconds):
            return steps.block(job, seconds)
        case requests.TimeStarvedBlock(seconds, gap):
            return steps.starved_block(job, seconds, gap)
        case requests.TimePipeline(seconds, drain):
            return steps.pipeline_alone(job, seconds, drain)
        case requests.WorksAhead(gap):
            return steps.works_ahead(job, gap)
        case requests.TimeSynthetic(count, seconds):
            return steps.synthetic_blocks(job, count, seconds)
        case requests.RecordTrace(logdir, count):
            return steps.trace(job, logdir, count)
        case requests.ReadPeakMemory():
            return steps.peak_memory()
        case requests.TryRates(script, rates):
            return learning.range_test(job, script, rates)
        case requests.FollowLoss(script, count, nudge):
            return learning.loss_curve(job, script, count, nudge)
        case requests.Fingerprint(script):
            return learning.fingerprint(job, script)
        case requests.EnterRace(script, seed, dataset_arguments, metric):
            return racing.enter_race(job, script, seed, dataset_arguments, metric)
        case requests.RaceOn(examples, seconds):
            return racing.race_on(job, examples, seconds)
        case requests.Validate():
            return racing.validate(job)
        case requests.SaveOriginal(script, folder, seconds):
            return making.save_original(job, script, folder, seconds)
        case requests.MakeVariant(script, original, options, file, seconds):
            return making.make_variant(job, script, original, options, file, seconds)
        case requests.LoadVariant(source, custom, threads):
            return serving.load_variant(job, source, custom, threads)
        case requests.PredictAll(batch_size):
            return serving.predict_all(job, batch_size)
        case requests.TimePredictions(batch_size, seconds):
            return serving.predict_for(job, batch_size, seconds)
    raise TypeError(f"A generated script cannot answer {type(request).__name__}.")
