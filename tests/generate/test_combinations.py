"""A set of configurations that covers every pair of knob values."""

import random
import re
import subprocess
import sys

import pytest
from allpairspy import AllPairs

import workbench as wb
from tests.loading import plan_of
from workbench.jobs.exporting import prepare_export
from workbench.knobs.checklist import BUILT_IN
from workbench.knobs.scaling import GROUP as SCALING_OUT
from workbench.knobs.values import Count, OneOf
from workbench.outline.hardware import Hardware
from workbench.outline.job import JobFacts

FACTS = JobFacts(Hardware(cores=2))
DEFAULTS = {knob.name: knob.default for knob in BUILT_IN}
RULES = [conflict for knob in BUILT_IN for conflict in knob.all_conflicts()]
NUMBERS = {
    "batch_size": [8, 12], "learning_rate": [0.01, 0.002], "shard_mb": [100.0, 0.005],
    "steps_per_execution": [1, 2], "reader": ["tf.data", "python"],
    "onednn": [None, True], "lr_finder": [False],
}  # fmt: skip


def values_of(knob):
    if knob.name in NUMBERS:
        return NUMBERS[knob.name]
    if isinstance(knob.values, Count):
        return [False, "auto", 2]
    return list(knob.values.options) if isinstance(knob.values, OneOf) else [0, 2]


def is_allowed(config):
    return not any(rule.broken(DEFAULTS | config, FACTS) for rule in RULES)


def covering_set():
    """In the checklist's order, where each knob comes after those that it needs."""
    knobs = [
        k for k in BUILT_IN if k.group != SCALING_OUT and not k.obstacle(FACTS) and values_of(k)[1:]
    ]
    names, columns = [knob.name for knob in knobs], list(map(values_of, knobs))

    def config_of(row):
        return {name: column[n] for name, column, n in zip(names, columns, row, strict=False)}

    indices = [list(range(len(column))) for column in columns]
    configs = [config_of(row) for row in AllPairs(indices, lambda row: is_allowed(config_of(row)))]
    # The generator gives up at a dead end, so seeded picks cover any pairs that it left.
    seeded, covered = random.Random(0), {pair for config in configs for pair in pairs_in(config)}
    while True:
        rows = ([seeded.choice(column) for column in indices] for _ in range(400))
        picks = [config for config in map(config_of, rows) if is_allowed(config)]
        best = max(picks, key=lambda config: len(pairs_in(config) - covered))
        if pairs_in(best) <= covered:
            return configs
        configs.append(best)
        covered |= pairs_in(best)


def pairs_in(config):
    items = [f"{name}={value!r}" for name, value in config.items()]
    return {(a, b) for index, a in enumerate(items) for b in items[:index]}


CONFIGS = covering_set()
# XLA takes minutes over 16-bit steps on a CPU.
QUICK = [n for n, config in enumerate(CONFIGS) if not (config["amp"] and config["xla"] is True)]
SAMPLE = random.Random(0).sample(QUICK, 3)
ONE_DEVICE = dict.fromkeys(("xla", "fused_optimizer", "progressive"), False)
PACKED = {"gradient_pack_mb": 0.01, "half_gradients": True, "all_reduce": "ring"}
# Scaling out excludes many knobs, so each way of doing it goes on top of some of the set.
SCALED = [
    config | ONE_DEVICE | {"tf_function": True, "steps_per_execution": 1} | scale
    for config, scale in zip(
        CONFIGS,
        [
            {"distribute": strategy, **more}
            for strategy in ("mirrored", "multi_worker")
            for more in ({}, {"amp": "float16"}, PACKED, PACKED | {"amp": "float16"})
        ]
        + [
            {"distribute": "parameter_server", "amp": amp, "data_format": "channels_last"}
            for amp in (False, "float16", "bfloat16")
        ]
        + [
            {"data_service": 2, "cache": False, "cold_storage": False, "reader": "tf.data", **more}
            for more in (
                {},
                {"distribute": "multi_worker", "tfrecords": False, "interleave": False},
            )
        ],
        strict=False,
    )
]


@pytest.fixture(scope="module")
def small(photos):
    with wb.Workbench(photos, image_size=16, batch_size=8, **{"model.width": 0.25}) as bench:
        yield bench


def test_every_allowed_pair_is_covered():
    covered = {pair for config in CONFIGS for pair in pairs_in(config)}
    knobs = [knob for knob in BUILT_IN if knob.name in CONFIGS[0]]
    every = [{k.name: value} for k in knobs for value in values_of(k)]
    pairs = [a | b for index, b in enumerate(every) for a in every[:index] if a.keys() != b.keys()]
    assert not [pair for pair in pairs if is_allowed(pair) and not pairs_in(pair) <= covered]


def test_every_script_passes_ruff_and_needs_no_formatting(small, tmp_path):
    for number, config in enumerate(CONFIGS + SCALED):
        exported = small._session.job, config, "train"
        with small._session.working() as context:
            small._session.refresh(context)
            texts = [prepare_export(*exported, context).text]
        for kind, text in enumerate([plan_of(small, **config).script.text, *texts]):
            short = re.sub(
                r'"/[^"\n]*/([^/"\n]*)"', r'"/\1"', text
            )  # paths are as long as they are
            (tmp_path / f"script_{number}_{kind}.py").write_text(short)
    ruff = [sys.executable, "-m", "ruff"]
    options = ["--isolated", "--no-cache", "--line-length=100", "--target-version=py311", tmp_path]
    for command in (["check", "--select=E,F,W,I,B,UP,SIM,C4,RUF"], ["format", "--diff"]):
        done = subprocess.run([*ruff, *command, *options], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[:3000]


@pytest.mark.parametrize(
    "number",
    [
        pytest.param(n, marks=() if n in SAMPLE else pytest.mark.long)
        for n in range(len(CONFIGS + SCALED))
    ],
)
def test_it_trains_and_validates(small, number):
    race = small.race({}, (CONFIGS + SCALED)[number], seeds=1, epochs=2)
    assert race.error is None and len(race.after.curves[0].accuracies) == 2
