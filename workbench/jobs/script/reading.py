"""Reads from a captured script its outline, and the value that each knob has as it stands."""

import ast
import dataclasses
from typing import Any

from workbench.edit import records
from workbench.edit.model import calls_of
from workbench.edit.patch import Patches
from workbench.edit.writer import assignments
from workbench.knobs import own_caches
from workbench.outline.captured import Call, Captured, CapturedPipeline
from workbench.outline.outline import AUTOTUNE, Optimizer, Outline, Situation, Stage, Storage

# The knobs that add a statement, by the function that it calls.
STATEMENTS = {
    "intra_op_threads": "set_intra_op_parallelism_threads",
    "inter_op_threads": "set_inter_op_parallelism_threads",
    "tf32": "enable_tensor_float_32_execution",
    "fused_batch_norm": "fuse_batch_norms",
    "fused_optimizer": "fuse_updates",
    "pointwise_matmul": "multiply_pointwise",
    "fold_frozen": "fold_frozen_norms",
    "unroll_rnn": "unroll_rnns",
}
_HELPERS = (*own_caches.HELPERS, *records.HELPERS)
ONEDNN = "TF_ENABLE_ONEDNN_OPTS"


def with_helpers_folded(captured: Captured, patches: Patches) -> Captured:
    """The stages that one of the cache's snippets made become the one that it stands for."""
    train, validation = (_folded(x, patches) for x in (captured.train, captured.validation))
    return dataclasses.replace(captured, train=train, validation=validation)


def outline_of(captured: Captured, situation: Situation, patches: Patches) -> Outline:
    step = captured.step
    compiled: dict[str, Any] = {"jit_compile": "auto", "run_eagerly": False}
    if step and not step.on_batch:
        compiled = {"jit_compile": step.jit_compile, "run_eagerly": step.traced is None}
    elif captured.compile:
        compiled |= captured.compile.arguments
    if compiled["jit_compile"] == "auto" and not situation.hardware.gpu:
        compiled["jit_compile"] = False
    values = [node.value for _, node in assignments(patches, f"environ[{ONEDNN!r}]")]
    literals = [str(each.value) for each in values if isinstance(each, ast.Constant)]
    name = captured.optimizer.name if captured.optimizer else ""
    return Outline(
        situation,
        captured.train.stages,
        captured.validation.stages,
        data_options=captured.train.options,
        compile=compiled,
        fit=captured.fit.arguments if captured.fit else {},
        policy=captured.policy,
        environment={ONEDNN: literals[0]} if literals else {},
        batch_size=captured.batch_size,
        storage=Storage(sharded=any(calls_of(patches, name) for name in records.HELPERS)),
        optimizer=Optimizer(name, (), captured.learning_rate),
    )


def values_as_written(outline: Outline, patches: Patches) -> dict[str, Any]:
    """For the knobs that the script speaks of. The others have their defaults."""
    stages, options = (*outline.train, *outline.validation), outline.data_options
    sizes = [s.arguments.get("buffer_size") for s in outline.train if s.kind == "prefetch"]
    maps = [s for s in stages if s.kind == "map"]
    maps = [s for s in maps if not s.shared_state] or maps
    calls = [s.arguments.get("num_parallel_calls", False) for s in maps]
    caches = own_caches.caches_in(outline.train, outline.validation)
    if not calls and outline.train[0].kind == "loader":
        calls = [AUTOTUNE]
    if [stage.kind for stage in outline.train] in (["loader"], ["loader", "cache"]):
        sizes = [AUTOTUNE]
    rewrites = "experimental_optimization"
    values = {
        "tfrecords": outline.storage.sharded or any("TFRecord" in stage.kind for stage in stages),
        "prefetch": sizes[-1] if sizes and sizes[-1] else False,
        "num_parallel_calls": calls[0] if calls and all(calls) else False,
        "cache": bool(caches) and ("disk" if caches[0].arguments.get("filename") else True),
        "data_defaults": options.get(f"{rewrites}.apply_default_optimizations", True),
        "data_fusion": options.get(f"{rewrites}.map_fusion", False),
        "deterministic": options.get("deterministic", True),
        "data_threads": options.get("threading.private_threadpool_size", 0),
        "amp": outline.policy.startswith("mixed_") and outline.policy.removeprefix("mixed_"),
        "tf_function": not outline.compile["run_eagerly"],
        "xla": outline.compile["jit_compile"],
        "steps_per_execution": outline.compile.get("steps_per_execution", 1),
        "generator_workers": outline.train[0].arguments.get("workers") or None,
        "batch_size": outline.batch_size,
        "learning_rate": outline.optimizer.rate,
        "onednn": outline.environment[ONEDNN] != "0" if outline.environment else None,
    }
    for name, function in STATEMENTS.items():
        for _, call in calls_of(patches, function):
            first = call.args[0] if call.args else None
            if isinstance(first, ast.Constant):
                values[name] = first.value
            elif name.startswith(("fused", "fold", "unroll")):
                values[name] = True
    return {name: value for name, value in values.items() if value is not None}


def _folded(pipeline: CapturedPipeline, patches: Patches) -> CapturedPipeline:
    stages: list[Stage] = []
    facts = []
    for stage, fact in zip(pipeline.stages, pipeline.facts, strict=True):
        name = _helper_around(fact.call, patches)
        if name in records.HELPERS and not stages:  # it stands in for the user's list_files
            site = next(x for x in fact.call.stack if not _helper_around(Call("", (x,)), patches))
            stages.append(Stage("list_files", random=True, site=site))
            facts.append(fact)
        if name and stage.kind != "cache":
            continue
        if name:
            fact = dataclasses.replace(fact, call=Call(name, fact.call.stack[1:]))
        if fact.call.name in own_caches.HELPERS:
            file = stage.arguments.get("filename") or None
            stage = dataclasses.replace(own_caches.helper(fact.call.name), site=fact.call.site)
            stage = stage.with_arguments(filename=file)
        if stage.kind == "cache" and calls_of(patches, "cache_file"):
            stage = dataclasses.replace(stage, snippets=(*stage.snippets, own_caches.CACHE_FILE))
        stages.append(dataclasses.replace(stage, role=""))
        facts.append(fact)
    return dataclasses.replace(pipeline, stages=tuple(stages), facts=tuple(facts))


def _helper_around(call: Call, patches: Patches) -> str | None:
    for patch in patches:
        if call.site and call.site.file == patch.source.file:
            for node in patch.source.tree.body:
                is_helper = isinstance(node, ast.FunctionDef) and node.name in _HELPERS
                if is_helper and node.lineno <= call.site.line <= node.end_lineno:  # type: ignore[operator]
                    return node.name  # type: ignore[attr-defined]
    return None
