"""Finds random streams with one seed, which agree only while they are drawn from in one order.

That is how an image and its mask get the same flip.
"""

import ast
import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.outline.code import Site
from workbench.outline.stages import JOINS, Stage
from workbench.runtime.adapter import adapter, keras
from workbench.runtime.capture import randomness, sampling

STREAMS = "random streams with one seed, as for an image and its mask"
_UNSEEN = "unseen"  # the seed of draws that are in no graph, which may be any
_OWN_STREAM = ("stateless", "default_rng", "RandomState", "Random", "Generator")


def seeds_of(dataset: Any) -> list[Any]:
    """Return the seed of each random stream in a stage's functions."""
    seeds: list[Any] = []
    for graph in (wrapper.function.graph for wrapper in dataset._functions()):
        nodes = (x for x in randomness.nodes_in(graph) if "seed2" in x.attr)
        seeds += filter(any, ((x.attr["seed"].i, x.attr["seed2"].i) for x in nodes))
        for state in (np.asarray(x) for x in graph.variables if x.dtype.is_integer):
            if state.shape == (2,):  # a Keras layer's seed and counter
                seeds.append(int(state[0]))
            elif state.shape == (3,):  # a tf.random.Generator
                seeds.append(tuple(state.tolist()))
    return seeds


def streams(dataset: Any, seeds: list[Any], unseen: bool) -> tuple[frozenset, frozenset[int]]:
    """Return a map's seeds, and the positions in its elements that depend on a draw."""
    if not sampling.is_map(dataset) or not (seeds or unseen):
        return frozenset(), frozenset()
    outputs = dataset._map_func.function.graph.outputs
    drawn = frozenset(at for at, output in enumerate(outputs) if _is_drawn(output))
    return frozenset([*seeds, _UNSEEN] if unseen else seeds), drawn


def across_branches(branches: list[list[Stage]]) -> list[list[Stage]]:
    """Mark the maps that share a seed with a map in another branch of a zip."""
    seeds = [{seed for stage in branch for seed in stage.streams[0]} for branch in branches]
    shared = {seed for a, b in itertools.combinations(seeds, 2) for seed in a & b}
    return [[_paired(x) if x.streams[0] & shared else x for x in each] for each in branches]


def along_branch(earlier: list[Stage], stage: Stage) -> list[Stage]:
    """Append a stage. Mark it, and the maps ahead that use its seed on an element's other part."""
    (seeds, drawn), stages = stage.streams, [*earlier, stage]
    for at in reversed(range(len(earlier))):
        their_seeds, their_drawn = earlier[at].streams
        if earlier[at].kind in JOINS:
            break
        if seeds & their_seeds and drawn and their_drawn and not drawn & their_drawn:
            stages[at], stages[-1] = _paired(earlier[at]), _paired(stage)
    return stages


def repeated_seed(code: Any, is_own: Callable[[str], bool]) -> tuple[Site, str] | None:
    """Find two calls with one seed by reading a function, where no graph shows them."""
    for function, definition in randomness.own_functions(code, is_own):
        seen: set[Any] = set()
        for call in (x for x in ast.walk(definition) if isinstance(x, ast.Call)):
            name = ast.unparse(call.func).rpartition(".")[2]
            seeds: set[Any] = {ast.unparse(x.value) for x in call.keywords if x.arg == "seed"}
            if name.startswith(_OWN_STREAM):
                continue
            if isinstance(layer := randomness.look_up(call.func, function), keras.layers.Layer):
                seeds = {getattr(each, "seed", None) for each in adapter.all_layers(layer)}
            if (seeds - {None, "None"}) & seen:
                return Site(function.__code__.co_filename, call.lineno), STREAMS
            seen |= seeds
    return None


def _paired(stage: Stage) -> Stage:
    return replace(stage, in_lockstep=True, shared_state=stage.shared_state or (None, STREAMS))


def _is_drawn(output: Any) -> bool:
    waiting, seen = [output.op], set()
    while waiting:
        if (operation := waiting.pop()) not in seen:
            if operation._is_stateful and operation.type != "ReadFile":
                return True
            seen.add(operation)
            waiting += [each.op for each in operation.inputs]
    return False
