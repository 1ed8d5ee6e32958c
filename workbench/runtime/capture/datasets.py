"""Describes a tf.data pipeline, with one stage for each of the user's calls."""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from workbench.outline.code import Call, Opaque
from workbench.outline.job import PipelineFacts
from workbench.outline.stages import AUTOTUNE, Stage
from workbench.runtime.capture import batches, halves, randomness, sampling, shared_seeds, threads
from workbench.runtime.capture.calls import UNKNOWN, Calls, plain
from workbench.runtime.capture.sampling import inputs_of
from workbench.runtime.capture.untaken import Untaken

BATCHING = ("batch", "padded_batch", "ragged_batch")
_KEEPS_ELEMENTS = ("shuffle", "repeat", "prefetch", "with_options", "cache", "take", "skip")
_KEEPS_COUNT = ("map", "filter", "shuffle", "prefetch", "with_options", "cache", "skip")
_KINDS = {"parallel_map": "map", "options": "with_options", "tensor_slice": "from_tensor_slices"}
_TUNABLE = ("num_parallel_calls", "buffer_size", "cycle_length", "num_parallel_reads")
# For datasets whose calls were not seen: the attributes that hold their arguments.
_ATTRIBUTES = ("batch_size", "buffer_size", "num_parallel_calls", "count", "filename")


def describe_dataset(dataset: Any, calls: Calls, untaken: Untaken | None) -> PipelineFacts:
    found = _describe(dataset, calls, untaken)
    stages = (*found, *(untaken.stages_after(found[-1], untaken.use) if untaken else ()))
    batch_size = _batch_size(dataset, stages)
    cardinality = int(dataset.cardinality())
    endless = cardinality == tf.data.INFINITE_CARDINALITY
    examples = None
    for stage in stages:
        if stage.kind in BATCHING or stage.kind == "repeat":
            break
        examples = stage.count
        if stage.kind == "loader" and stage.arguments.get("batch_size"):
            examples = stage.arguments.get("examples")
            break
    specs = tf.nest.flatten(dataset.element_spec)
    shapes = [spec.shape for spec in specs if isinstance(spec, tf.TensorSpec)]
    return PipelineFacts(
        stages,
        batch_size=batch_size,
        batches=cardinality if cardinality >= 0 else None,
        examples=examples,
        endless=endless,
        varying_shapes=any(not shape[1:].is_fully_defined() for shape in shapes),
        zips_sources=_zips_sources(dataset),
        options=dict(_options(dataset.options())),
    )


def _describe(
    dataset: Any, calls: Calls, untaken: Untaken | None, batched: bool = False
) -> list[Stage]:
    """Return the stages up to this dataset. `batched` says that a movable batch follows."""
    call = calls.of(dataset)
    parts, inputs = _made_together(dataset, calls)
    kind = _kind(dataset, call, is_source=not inputs)
    passes_on = kind == "batch" or (batched and kind in ("map", "shuffle", "repeat"))
    branches = [_describe(each, calls, untaken, passes_on) for each in inputs]
    if untaken and call.stack:
        branches = [[*each, *untaken.stages_after(each[-1], call.stack)] for each in branches]
    if kind == "zip":
        branches = shared_seeds.across_branches(branches)
    earlier = [each for branch in branches for each in branch]
    if not call.stack:
        found = {name: getattr(dataset, f"_{name}", None) for name in _ATTRIBUTES}
        call = Call(kind, arguments={name: plain(value) for name, value in found.items()})
    arguments = {
        name: AUTOTUNE if name in _TUNABLE and value == tf.data.AUTOTUNE else value
        for name, value in call.arguments.items()
        if value is not None and not isinstance(value, Opaque) and name != "name"
    }
    if kind == "loader" and hasattr(dataset, "file_paths"):
        arguments["examples"] = len(dataset.file_paths)
    types = {each for part in parts for each in randomness.operations(part)}
    python = any("PyFunc" in each for each in types)
    function = next((wrapper._func for wrapper in dataset._functions()), None)
    seeds = shared_seeds.seeds_of(dataset)  # before a sample moves them on
    with threads.seeding(calls) as seeded:
        varies = _varies(dataset, parts, kind, types, python)
    branch = None
    if untaken and kind in ("loader", "list_files"):
        branch = untaken.shuffle_flag(call, shuffles=bool(varies))
    elif untaken and types:
        branch = untaken.in_stage(call, function, varies not in ("", "order"))
    varies = "branch" if branch else varies
    if len(inputs) > 1 and not varies:
        upstream = {stage.varies for stage in earlier}
        varies = next(
            (why for why in ("values", "state", "unknown", "branch", "order") if why in upstream),
            "",
        )
    last = earlier[-1] if len(inputs) == 1 else None
    element_bytes = _element_bytes(dataset, kind, arguments, last)
    drawn_once = randomness.first_draw(function, calls.is_own)
    name = call.name if not inputs else getattr(function, "__name__", "")
    steady = kind == "map" and not (varies or python or drawn_once)
    mixed = kind == "map" and varies in ("values", "branch") and not drawn_once
    shared = None
    if kind == "map":
        shared = next(iter(seeded), None) or threads.shared_in_map(dataset, calls.is_own)
        if branch and not shared:
            shared = shared_seeds.repeated_seed(function, calls.is_own)
    stage = Stage(
        kind,
        arguments,
        name,
        bool(varies),
        call.site,
        call=call,
        count=_count(dataset, kind, arguments, last, element_bytes),
        element_bytes=element_bytes,
        file_bytes=_file_bytes(dataset, kind, last),
        varies=varies,
        branch=branch,
        reads_variables="ReadVariableOp" in types and "AssignVariableOp" not in types,
        drawn_once=drawn_once,
        runs_python=python,
        takes_batches=batched and steady and batches.takes_batches(dataset),
        shared_state=shared,
        streams=shared_seeds.streams(dataset, seeds, unseen=mixed and bool(branch or python)),
        split=halves.split_of(dataset, calls.is_own, untaken) if mixed else None,
    )
    return shared_seeds.along_branch(earlier, stage)


def _made_together(dataset: Any, calls: Calls) -> tuple[list[Any], list[Any]]:
    """Return the datasets that the same call made, and those that went into that call."""
    call, parts, inputs, waiting = calls.of(dataset), [], [], [dataset]
    while waiting:
        part = waiting.pop(0)
        if part is dataset or (call.stack and calls.of(part) is call):
            parts.append(part)
            waiting.extend(inputs_of(part))
        else:
            inputs.append(part)
    return parts, inputs


def _kind(dataset: Any, call: Call, is_source: bool) -> str:
    if call is UNKNOWN or not call.stack:
        name = re.sub(r"^_|Dataset(V\d)?$", "", type(dataset).__name__)
        name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
        return _KINDS.get(name, name)
    if is_source and call.name.endswith("_from_directory"):
        return "loader"
    return re.sub(r"V\d$", "", call.name)


def _varies(dataset: Any, parts: list[Any], kind: str, types: set[str], python: bool) -> Any:
    classes = [type(part).__name__ for part in parts]
    if randomness.draws(types) or any("Random" in name for name in classes):
        return "values"
    if any("Variable" in each for each in types):
        return "state"
    if python and kind != "loader":
        try:
            if not _repeats(dataset):
                return "values"
        except tf.errors.OpError:
            return "unknown"
    shuffles = [part for part in parts if "Shuffle" in type(part).__name__]
    if any(part._reshuffle_each_iteration is not False for part in shuffles):
        return "order"
    return "order" if "ShuffleDatasetV3" in types else ""


def _repeats(dataset: Any) -> bool:
    if not sampling.is_map(dataset):
        count = len(sampling.elements(dataset))
        return randomness.repeats(lambda: sampling.elements(dataset, count), times=3)
    return all(
        randomness.repeats(lambda element=element: sampling.apply_map(dataset, element), times=3)  # type: ignore[misc]
        for element in sampling.elements(inputs_of(dataset)[0])
    )


def _element_bytes(
    dataset: Any, kind: str, arguments: dict[str, Any], last: Stage | None
) -> int | None:
    if (size := sampling.static_bytes(dataset)) is not None:
        return size
    if last and last.element_bytes is not None:
        if kind in _KEEPS_ELEMENTS or kind in ("filter", "apply"):
            return last.element_bytes
        if kind in BATCHING and "batch_size" in arguments:
            return last.element_bytes * arguments["batch_size"]
    with contextlib.suppress(tf.errors.OpError):  # training will report it, with its cause
        return sampling.mean_bytes(sampling.elements(dataset))
    return None


def _count(
    dataset: Any, kind: str, arguments: dict[str, Any], last: Stage | None, size: int | None
) -> int | None:
    if (cardinality := int(dataset.cardinality())) >= 0:
        return cardinality
    if kind in ("TFRecordDataset", "TextLineDataset") and size:
        if not arguments.get("compression_type"):
            return sum(_file_sizes(dataset._filenames)) // size
    elif last and last.count is not None:
        if kind in _KEEPS_COUNT:
            return last.count
        if kind in BATCHING and "batch_size" in arguments:
            return -(-last.count // arguments["batch_size"])
        reads_records = dataset.element_spec == tf.TensorSpec((), tf.string)
        if kind in ("interleave", "flat_map") and reads_records and last.file_bytes and size:
            return last.count * last.file_bytes // size
        if kind == "unbatch" and last.total_bytes and size:
            return last.total_bytes // size
    return None


def _file_bytes(dataset: Any, kind: str, last: Stage | None) -> int | None:
    if kind not in ("from_tensor_slices", "list_files"):
        return last.file_bytes if last and kind in _KEEPS_ELEMENTS else None
    first = tf.nest.flatten(dataset.element_spec)[0]
    if first != tf.TensorSpec((), tf.string) or isinstance(dataset.element_spec, dict):
        return None
    paths = [tf.nest.flatten(each)[0]._numpy() for each in sampling.elements(dataset)]
    if not paths or not all(map(os.path.isfile, paths)):
        return None
    return sum(map(os.path.getsize, paths)) // len(paths)


def _file_sizes(names: Any) -> Iterator[int]:
    for name in names if isinstance(names, tf.data.Dataset) else tf.reshape(names, [-1]):
        with contextlib.suppress(tf.errors.OpError):
            yield tf.io.gfile.stat(name._numpy()).length


def _batch_size(dataset: Any, stages: tuple[Stage, ...]) -> int | None:
    for stage in reversed(stages):
        if isinstance(stage.arguments.get("batch_size"), int):
            return stage.arguments["batch_size"]
    with contextlib.suppress(tf.errors.OpError):
        return next(map(sampling.leading_size, sampling.elements(dataset)), None)
    return None


def _zips_sources(dataset: Any) -> bool:
    inputs = dataset._inputs()
    sources = [each for each in inputs if "Range" not in type(each).__name__]  # as in enumerate
    return ("Zip" in type(dataset).__name__ and len(sources) > 1) or any(map(_zips_sources, inputs))


def _options(options: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each option that has been set, by its path."""
    for name, value in options._options.items():
        if hasattr(value, "_options"):
            yield from _options(value, f"{prefix}{name}.")
        elif type(value) in (bool, int, float, str):
            yield prefix + name, value
