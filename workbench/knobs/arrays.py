"""Gives a script's `fit` its arrays as tf.data datasets, for the knobs that need that."""

from dataclasses import replace

from workbench.knobs import requirements as needs
from workbench.outline.code import CallEdit, Code, Obstacle
from workbench.outline.job import KERAS_BATCH_SIZE, JobFacts
from workbench.outline.outline import Outline

SLICES = "tf.data.Dataset.from_tensor_slices"
OF_ARRAYS = (
    "y", "sample_weight", "batch_size", "validation_data", "validation_split",
    "validation_batch_size", "steps_per_epoch", "validation_steps",
)  # fmt: skip
AS_ARRAY = {
    "array": "{}",
    "arrays": "tuple({})",
    "DataFrame": '{}.to_numpy("float32")',
    "Series": "{}.to_numpy()",
}


def check_arrays(job: JobFacts) -> None:
    fit = needs.fit_call(job)
    if not job.train.holders:
        raise Obstacle("This call of fit is not given arrays.")
    given = {name for name, value in fit.arguments.items() if value is not None}
    is_plain = all((*job.train.holders, *job.validation.holders))
    if not is_plain or ("sample_weight" in given and "y" not in given):
        raise Obstacle("Pass the data as NumPy arrays of numbers, or as tables of them.", fit.site)
    if given & {"steps_per_epoch", "validation_steps"} or fit.arguments.get("shuffle") == "batch":
        raise Obstacle(
            "This call of fit uses steps_per_epoch, validation_steps or shuffle='batch'.", fit.site
        )
    if job.train.stages[0].kind == "arrays" and {"validation_split", "validation_data"} <= given:
        raise Obstacle("Give fit validation_split or validation_data, and not both.", fit.site)


def as_datasets(outline: Outline, comment: str, ending: str = "") -> Outline:
    """Batch and shuffle as Keras is asked to. `ending` is chained on to both datasets."""
    job = outline.job
    assert job.fit
    given = {name: x for name, x in job.fit.arguments.items() if x is not None}

    def size(name: str, otherwise: str) -> str:
        return f"{{{name}}}" if name in given else str(outline.fit.get(name) or otherwise)

    train_size = size("batch_size", str(KERAS_BATCH_SIZE))
    held_out_size = size("validation_batch_size", train_size)
    names: list[str] = [name for name in ("x", "y", "sample_weight") if name in given]
    ahead, train = [("train_data", _slices(names, job.train.holders))], "{train_data}"
    arguments = dict.fromkeys((*names, "batch_size", "validation_batch_size", "validation_split"))
    arguments |= {"x": Code("{train_data}"), "shuffle": False}
    length, held_out = "len({train_data})", ""
    if given.get("validation_split"):
        ahead.append(("split", "int(len({train_data}) * (1 - {validation_split}))"))
        held_out = f"{train}.skip({{split}}).batch({held_out_size}).cache()"
        train, length = f"{train}.take({{split}})", "{split}"
    elif holders := job.validation.holders:
        items = [f"validation_data[{at}]" for at in range(len(holders))]
        held_out = f"{_slices(items, holders)}.batch({held_out_size})"
    if held_out:
        ahead.append(("val_data", held_out + ending))
        arguments["validation_data"] = Code("{val_data}")
    shuffled = f".shuffle({length})" if given.get("shuffle", True) else ""
    ahead.append(("train_data", f"{train}{shuffled}.batch({train_size}){ending}"))
    unset = tuple(name for name in OF_ARRAYS if not job.fit.arguments.get(name, True))
    literals = ("shuffle", *unset)
    edit = CallEdit(job.fit, arguments, ahead=tuple(ahead), comment=comment, literals=literals)
    # The sizes that other knobs would add to the call are in the datasets.
    added = {"batch_size", "validation_batch_size"} - given.keys()
    fit = {name: value for name, value in outline.fit.items() if name not in added}
    others = tuple(each for each in outline.call_edits if not each.ahead)
    return replace(outline, fit=fit, call_edits=(*others, edit))


def _slices(names: list[str], holders: tuple[str, ...]) -> str:
    parts = [AS_ARRAY[x].format(f"{{{name}}}") for name, x in zip(names, holders, strict=True)]
    return f"{SLICES}(({', '.join(parts)}{',' * (len(parts) == 1)}))"
