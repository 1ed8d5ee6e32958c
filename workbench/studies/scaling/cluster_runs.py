"""Reads what an exported script printed on the user's own hosts, in benchmark mode."""

import contextlib
import json
import os
import re
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from workbench.common.reading import read_blocks
from workbench.errors import WorkbenchError
from workbench.knobs.values import Integer, Number, checked, optional
from workbench.studies.scaling.result import Scaling, ScalingPoint, from_waits

LARGEST_LOG = 1_000_000_000
RESULT_KEY = re.compile(r'"(examples_per_second|error)"')
HOW = "Save the output of `python train.py --benchmark 30` to a file, and give that."


def read_cluster_runs(paths: Sequence[Any]) -> Scaling:
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise WorkbenchError(f"add_benchmarks takes the paths of files. {HOW}")
    runs = [(_last_result(Path(path).expanduser()), path) for path in paths]
    points = sorted((_point(*each) for each in runs), key=lambda point: point.replicas)
    one = next((point for point in points if point.replicas == 1), None)
    names = dict.fromkeys(str(run["distribute"]) for run, _ in runs if "distribute" in run)
    notes = [
        "These were separate runs, not measured alternately, so they have no confidence intervals."
    ]
    if one is None:
        notes.append("Add a run of one replica to see the efficiency.")
    judged = tuple(_against(point, one, "parameter_server" in names) for point in points)
    return Scaling(" and ".join(names) or "cluster", judged, unit="examples", notes=tuple(notes))


def _against(point: ScalingPoint, one: ScalingPoint | None, asynchronous: bool) -> ScalingPoint:
    if not (one and one.examples_per_second and point.examples_per_second):
        return point
    speedup = point.examples_per_second / one.examples_per_second
    if one.batch_size and point.batch_size and point.replicas > 1:
        together = point.batch_size * (point.replicas if asynchronous else 1)
        modes = {one.batch_size: "strong", one.batch_size * point.replicas: "weak"}
        point = replace(point, mode=modes.get(together, point.mode))
    return replace(point, efficiency=speedup / point.replicas)


def _point(run: dict[str, Any], path: Any) -> ScalingPoint:
    if "error" in run:
        return ScalingPoint("cluster", 0, error=str(run["error"]))
    try:
        waits = run.get("waits", [])
        if not isinstance(waits, list):
            raise WorkbenchError(f"waits takes a list. Received: {waits!r}.")
        return ScalingPoint(
            "cluster",
            checked("replicas", Integer(1), run.get("replicas", 1)),
            optional("batch_size", Integer(1), run.get("batch_size")),
            checked("examples_per_second", Number(), run["examples_per_second"]),
            **from_waits([checked("waits", Number(positive=False), each) for each in waits]),
        )
    except WorkbenchError as error:
        raise WorkbenchError(f"The result in {path} is damaged: {error}") from None


def _last_result(path: Path) -> dict[str, Any]:
    """Return the last result in a log, in which a scheduler may add lines and ranks."""
    # The end of a log is enough, and keeps the search linear however many braces there are.
    endings: deque[str] = deque(maxlen=100)
    before = ""
    for lines in read_blocks(path, LARGEST_LOG):
        text = before + "\n" + "\n".join(lines)
        keys = deque((key.start() for key in RESULT_KEY.finditer(text)), maxlen=100)
        endings.extend(text[max(0, at - 5_000) : at + 50_000] for at in keys)
        before = text[-55_000:]
    for text in reversed(endings):
        for brace in reversed(list(re.finditer(r'\{\s*"', text))[-100:]):
            with contextlib.suppress(ValueError, RecursionError):
                found = json.JSONDecoder().raw_decode(text, brace.start())[0]
                if found.keys() & {"examples_per_second", "error"}:
                    return found
    raise WorkbenchError(f"There is no benchmark result in {path}. {HOW}")
