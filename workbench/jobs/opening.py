"""Makes the job that the user's arguments describe."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from workbench.errors import WorkbenchError
from workbench.generate.job import JobSource
from workbench.jobs.generated.images import ImageJob
from workbench.jobs.generated.job import usual_model
from workbench.jobs.generated.own_pipeline import OwnPipelineJob
from workbench.jobs.image_source import ImageSource
from workbench.jobs.job import Job
from workbench.jobs.script.job import ScriptJob
from workbench.jobs.script.modules import find_module
from workbench.knobs.values import Integer, checked, optional
from workbench.outline.hardware import Hardware


def open_job(
    folder: Path,
    hardware: Hardware,
    *,
    script: Any,
    module: Any,
    args: Any,
    loop: int | None,
    seed: int,
    preset: str | None,
    **parts: Any,
) -> Job:
    """The arguments are those of `Workbench`."""
    data = parts["data"]
    if isinstance(data, str | os.PathLike) and os.fspath(data).endswith((".py", ".ipynb")):
        raise WorkbenchError(f"data= takes images. For a script, pass script={os.fspath(data)!r}.")
    if module is not None:
        if script is not None:
            raise WorkbenchError("Give script= or module= (SCRIPT or -m), not both.")
        module, script = find_module(module)
    if script is None:
        if args or loop is not None:
            raise WorkbenchError("args= and loop= go with script=. Give the script too.")
        return generated_job(folder, hardware, seed=seed, preset=preset, **parts)
    if given := [name for name, value in parts.items() if value is not None]:
        raise WorkbenchError(
            f"A script has its own data and model. Leave out {given[0]}=, and give the script "
            "its arguments in args=, or after -- on the command line."
        )
    if loop != -1:
        loop = optional("loop", Integer(1), loop)
    seed = checked("seed", Integer(0, 2**31 - 1), seed)
    return ScriptJob(folder, hardware, script, _words(args), loop, seed, preset, module or "")


def _words(args: Any) -> list[str]:
    if isinstance(args, str):
        return shlex.split(args)
    plain = str | os.PathLike | int | float
    if not (isinstance(args, list | tuple) and all(isinstance(each, plain) for each in args)):
        raise WorkbenchError(f"args takes a list, such as ['--epochs', '8']. Received: {args!r}.")
    return [str(each) for each in args]


def generated_job(
    folder: Path,
    hardware: Hardware,
    *,
    data: Any = None,
    model: Any = None,
    dataset: Any = None,
    preset: str | None = None,
    class_names: Sequence[str] | None = None,
    image_key: str | None = None,
    label_key: str | None = None,
    image_folder: Any = None,
    **more: Any,
) -> Job:
    """A job whose script the workbench writes. The arguments are those of `Workbench`."""
    images = None
    if dataset is None:
        data = "sample" if data is None else data
        images = ImageSource(data, class_names, image_key, label_key, image_folder)
    elif data is not None:
        raise WorkbenchError("Give data= or dataset=, not both.")
    if model is None:
        model = usual_model(hardware)
    source = JobSource(
        folder,
        model=model,
        dataset=dataset,
        class_names=class_names,
        python=hardware.python,
        **more,
    )
    if images:
        return ImageJob(source, images, preset, hardware)
    return OwnPipelineJob(source, preset, hardware)
