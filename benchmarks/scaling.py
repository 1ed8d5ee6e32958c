"""Weak scaling from one pinned core to two, and the traffic between two hosts."""

import json
import tempfile
from pathlib import Path

import workbench as wb
from benchmarks.common import flower_photos, log
from tests.hosts import two_hosts
from workbench.studies.scaling.result import bytes_sent

JOB = {"model": "mobilenet_v2", "image_size": 64, "cache": True, "model.width": 0.35}


def weak_scaling():
    for pack in (0, 0.5):
        with wb.Workbench(flower_photos(), **JOB, gradient_pack_mb=pack) as bench:
            study = bench.scaling(2, seconds=25)
        log(study)
        alone = study.points[0].examples_per_second
        for point in study.points[2:]:
            ends = " to ".join(f"{end / alone / 2:.0%}" for end in (point.low, point.high))
            yield (
                f"{point.mode.capitalize()} efficiency, `gradient_pack_mb={pack}`",
                "80%" if point.mode == "weak" else "",
                f"{point.efficiency:.0%} ({ends}), communicating {point.communication:.1%}",
                point.mode == "strong" or point.efficiency >= 0.8,
            )


def traffic():
    sent = {}
    for half in (False, True):
        knobs = {"distribute": "multi_worker", "batch_size": 64, "gradient_pack_mb": 0.5}
        with tempfile.TemporaryDirectory() as folder, two_hosts() as hosts:
            if hosts is None:
                raise SystemExit("This needs iproute2, and the rights to make network namespaces.")
            with wb.Workbench(flower_photos(), **JOB, **knobs, half_gradients=half) as bench:
                script = bench.export(Path(folder, "train.py"))
            first, _ = hosts.start(script, "--benchmark", "20")
            run = json.loads(first.communicate()[0].splitlines()[-1])
            sent[half] = hosts.bytes_sent() / run["steps"]
        log(run)
        ratio = sent[half] / bytes_sent(run["gradient_bytes"], 2)
        yield (
            f"Bytes sent in a step over those projected, `half_gradients={half}`",
            "within 10%",
            f"{ratio:.2f}x ({sent[half] / 1e6:.2f} MB)",
            abs(ratio - 1) < 0.1,
        )
    ratio = sent[True] / sent[False]
    yield "Bytes with `half_gradients` over without", "about half", f"{ratio:.2f}x", ratio < 0.56
