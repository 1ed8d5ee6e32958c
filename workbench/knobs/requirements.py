"""Checks and cautions that several knobs share. A check raises an `Obstacle`."""

from workbench.errors import format_bytes
from workbench.outline.code import Call, Obstacle, Site
from workbench.outline.job import Callback, JobFacts
from workbench.outline.stages import NOT_TF_DATA


def lacks(module: str, job: JobFacts) -> bool:
    return not job.hardware.python.has_module(module)


def generated_script(job: JobFacts) -> None:
    if job.kind == "script":
        raise Obstacle("This knob cannot edit your script. Pass model= to use it.")


def built_in_pipeline(job: JobFacts) -> None:
    if job.kind == "script":
        raise Obstacle(
            "This knob changes the pipeline that the workbench builds, and your script has its own."
        )
    if job.kind == "dataset":
        raise Obstacle(
            "This knob acts inside the pipeline, and yours runs as written. Give your function a "
            "keyword parameter for it, and that becomes a knob."
        )


def loose_files(job: JobFacts) -> None:
    if job.train.reads_records:
        raise Obstacle("The data is in TFRecords already.")
    built_in_pipeline(job)


def tf_data(job: JobFacts) -> None:
    """Refuse a script's data that is no tf.data pipeline. A generated script makes one of it."""
    if job.kind == "script" and not job.train.is_tf_data:
        source = NOT_TF_DATA[job.train.stages[0].kind]
        raise Obstacle(f"The data comes from {source}, not from a tf.data pipeline.")


def fit_call(job: JobFacts) -> Call:
    """Return the script's call of `fit`, and refuse a job that has none."""
    if job.fit:
        return job.fit
    if job.step:
        raise Obstacle("It changes a call of fit, and this loop is hand-written.")
    raise Obstacle("It changes the call of fit in a script: pass script=.")


def gpu(job: JobFacts) -> None:
    if not job.hardware.gpu:
        raise Obstacle("It needs a GPU, and this job runs on a CPU.")


def fixed_rate(job: JobFacts) -> None:
    for callback in job.callbacks:
        if callback.name == "LearningRateScheduler":
            raise Obstacle("This callback sets the rate. Change its schedule.", callback.site)
    if job.model.learning_rate is None:
        raise Obstacle("Your optimizer follows a learning-rate schedule, which runs as written.")


def adjustable_batch(job: JobFacts) -> None:
    if job.kind != "script":
        return
    if job.model.stateful:
        raise Obstacle("A stateful layer is built for one batch size.")
    source = job.train.stages[0]
    stated = any("batch_size" in stage.arguments for stage in job.train.stages)
    if not stated and not (source.kind == "arrays" and job.fit):
        site = source.site or (job.step.loop if job.step else None)
        raise Obstacle("The batches are made by your own code. Change their size there.", site)


def room(
    job: JobFacts,
    what: str,
    size: int | None,
    fix: str,
    site: Site | None = None,
    copies: int = 2,  # a comparison holds it in two workers
    on_disk: bool = False,
) -> None:
    """Refuse `what` if so many copies of its `size` in bytes would not fit."""
    free = job.free_disk if on_disk else job.free_memory
    if size and free is not None and size * copies > free:
        times = f" ({format_bytes(size * copies)} while it is measured)" if copies > 1 else ""
        raise Obstacle(
            f"{what} would hold {format_bytes(size)}{times}, and {format_bytes(free)} of "
            f"{'disk' if on_disk else 'memory'} is free. {fix}",
            site,
        )


def untaken_branch(site: Site, harm: str, fix: str = "") -> Obstacle:
    """Return the refusal for code that did not run, but may in another run."""
    advice = (
        "This line did nothing random in this run, but it may with other arguments or in a later "
        f"epoch, and {harm}. {fix}"
    )
    return Obstacle(advice.strip(), site)


def no_tensor_cores(job: JobFacts) -> str | None:
    hardware = job.hardware
    if hardware.has_tensor_cores:
        return None
    lack = f"The {hardware.gpu} has no Tensor Cores" if hardware.gpu else "This job runs on a CPU"
    return f"{lack}; expect a gain only on a GPU with Tensor Cores."


def one_core(job: JobFacts) -> str | None:
    if job.hardware.cores == 1:
        return "There is one core here, so more threads help only where they wait for storage."
    return None


def script(job: JobFacts) -> None:
    if job.kind != "script":
        raise Obstacle("It edits a script of your own: pass script=.")


def callback(job: JobFacts, name: str) -> Callback:
    """Return the callback of this class that the script gives `fit`."""
    fit_call(job)
    if found := next((each for each in job.callbacks if each.name == name and each.site), None):
        return found
    raise Obstacle(f"This fit has no {name} callback.")
