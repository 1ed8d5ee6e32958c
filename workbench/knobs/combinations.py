"""Knobs that need or exclude one another. Each is refused before anything runs."""

import importlib.util
from collections.abc import Callable
from dataclasses import dataclass

from workbench.errors import WorkbenchError
from workbench.knobs.checklist import effective_batch_size
from workbench.knobs.knob import Config, Situation


@dataclass(frozen=True)
class Rule:
    knob: str  # whose card shows it
    broken: Callable[[Config, Situation], object]
    message: str


def _lacks(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is None
    except ModuleNotFoundError:
        return True


_SUMMING = ("mirrored", "multi_worker")
_ONE_DEVICE_ONLY = ("fused_optimizer", "prefetch_to_device", "progressive")
_TF_DATA_ONLY = ("tfrecords", "scaled_decode", "cold_storage")

RULES = (
    Rule(
        "xla",
        lambda k, _: k["xla"] is True and not k["tf_function"],
        "xla=True compiles a graph, so it needs tf_function=True.",
    ),
    Rule(
        "fused_optimizer",
        lambda k, _: k["fused_optimizer"] and not k["tf_function"],
        "fused_optimizer compiles part of a graph, so it needs tf_function=True.",
    ),
    Rule(
        "steps_per_execution",
        lambda k, _: k["steps_per_execution"] > 1 and not k["tf_function"],
        "steps_per_execution above 1 loops inside a graph, so it needs tf_function=True.",
    ),
    Rule(
        "data_format",
        lambda k, job: k["data_format"] == "channels_first"
        and not (k["tf_function"] or job.hardware.gpu),
        "On a CPU, Keras compiles each NCHW convolution, so that needs tf_function=True.",
    ),
    Rule(
        "interleave",
        lambda k, job: k["interleave"] and job.looked_at
        and not (k["tfrecords"] or job.already_records),
        "interleave reads shards, so it needs tfrecords=True.",
    ),
    Rule(
        "reader",
        lambda k, _: k["reader"] != "tf.data"
        and (any(k[name] for name in _TF_DATA_ONLY) or k["progressive"] == "sampling"),
        f"{', '.join(_TF_DATA_ONLY)} and progressive='sampling' need reader='tf.data'.",
    ),
    Rule(
        "reader",
        lambda k, _: k["reader"] == "dali" and _lacks("nvidia.dali"),
        "reader='dali' needs DALI: pip install nvidia-dali-cuda120",
    ),
    Rule(
        "nvtx",
        lambda k, _: k["nvtx"] and _lacks("nvtx"),
        'nvtx needs the package of that name: pip install nvtx',
    ),
    Rule(
        "augment_on",
        lambda k, job: (k["augment"], k["augment_on"]) == ("full", "device")
        and (k["xla"] is True or (k["xla"] and job.hardware.gpu)),
        "XLA has no kernel for the crop of augment='full', so with augment_on='device' that needs "
        "xla=False.",
    ),
    Rule(
        "lr_scaling",
        lambda k, _: k["lr_finder"] and k["lr_scaling"] != "none",
        "lr_finder finds the rate for this batch size already, so it needs lr_scaling='none'.",
    ),
    Rule(
        "progressive",
        lambda k, _: k["progressive"] == "augmentation"
        and (k["augment"] != "full" or k["augment_on"] == "device"),
        "progressive='augmentation' needs augment='full', with augment_on='images' or 'batches'.",
    ),
    Rule(
        "progressive",
        lambda k, job: k["progressive"] == "resizing" and job.fixed_image_size,
        "progressive='resizing' needs a model that takes any size: keras.Input((None, None, 3)).",
    ),
    Rule(
        "distribute",
        lambda k, _: k["distribute"]
        and (k["xla"] is True or not k["tf_function"] or k["steps_per_execution"] > 1),
        "distribute needs tf_function=True, xla=False and steps_per_execution=1.",
    ),
    Rule(
        "distribute",
        lambda k, _: k["distribute"] and any(k[name] for name in _ONE_DEVICE_ONLY),
        f"{', '.join(_ONE_DEVICE_ONLY)} work on one device only, so distribute needs them off.",
    ),
    Rule(
        "replicas",
        lambda k, _: k["distribute"] in _SUMMING and effective_batch_size(k) % k["replicas"],
        "Replicas take equal parts of a batch, so batch_size must be a multiple of replicas.",
    ),
    Rule(
        "replicas",
        lambda k, job: k["distribute"] == "mirrored" and 0 < job.hardware.gpu_count < k["replicas"],
        "On GPUs, 'mirrored' needs one for each replica.",
    ),
    Rule(
        "all_reduce",
        lambda k, job: k["distribute"] and k["all_reduce"] == "nccl" and not job.hardware.gpu,
        "all_reduce='nccl' needs GPUs.",
    ),
    Rule(
        "all_reduce",
        lambda k, job: k["distribute"] and k["all_reduce"] == "hierarchical"
        and (k["distribute"], k["replicas"]) != ("mirrored", 8),
        "all_reduce='hierarchical' needs distribute='mirrored' with replicas=8.",
    ),
    Rule(
        "distribute",
        lambda k, _: k["distribute"] == "parameter_server"
        and (k["all_reduce"] != "auto" or k["gradient_pack_mb"] or k["half_gradients"]),
        "A parameter server sums no gradients, so it needs all_reduce='auto', gradient_pack_mb=0 "
        "and half_gradients=False.",
    ),
    Rule(
        "distribute",
        lambda k, job: k["distribute"] == "parameter_server"
        and k["data_format"] == "channels_first" and not job.hardware.gpu,
        "On a CPU, Keras runs 'channels_first' through XLA, which cannot read a parameter server's "
        "weights. It needs data_format='channels_last'.",
    ),
    Rule(
        "data_service",
        lambda k, _: k["data_service"]
        and (k["cache"] or k["cold_storage"] or k["progressive"] or k["reader"] != "tf.data"),
        "The service deals out files anew each epoch and runs no Python, so data_service needs "
        "reader='tf.data', and cache, cold_storage and progressive off.",
    ),
    Rule(
        "data_service",
        lambda k, job: k["data_service"] not in (False, 1) and job.zips_sources,
        "Workers of the service would pair up the wrong elements of a pipeline that zips two "
        "sources, as image_dataset_from_directory does. It needs data=, or data_service=1.",
    ),
    Rule(
        "data_service",
        lambda k, job: k["data_service"] and k["distribute"] == "multi_worker"
        and (k["tfrecords"] or job.already_records),
        "Workers divide records by their order, which the service does not keep. With "
        "'multi_worker' it needs loose files.",
    ),
    Rule(
        "distribute",
        lambda k, job: k["distribute"] == "multi_worker" and job.own_pipeline
        and (k["data_service"] or not k["deterministic"]),
        "Workers divide your own pipeline by its order, so with it 'multi_worker' needs "
        "deterministic=True and data_service=False.",
    ),
)  # fmt: skip


def check_combination(config: Config, situation: Situation) -> None:
    for rule in RULES:
        if rule.broken(config, situation):
            raise WorkbenchError(rule.message)


def rules_of(knob: str) -> str:
    return " ".join(rule.message for rule in RULES if rule.knob == knob)
