"""Why a job, or its hardware, cannot use a knob or may gain nothing from it. None: no reason."""

import os

from workbench.outline.situation import Situation


def lacks(module: str, situation: Situation) -> bool:
    return not situation.hardware.python.has_module(module)


def inside_own_pipeline(situation: Situation) -> str | None:
    if situation.own_pipeline:
        return (
            "It acts inside the pipeline, and yours runs as written. Give your function a "
            "keyword parameter for it, and that becomes a knob."
        )
    return None


def no_loose_files(situation: Situation) -> str | None:
    if situation.already_records:
        return "The data is in TFRecords already."
    return inside_own_pipeline(situation)


def cannot_evict(situation: Situation) -> str | None:
    if not hasattr(os, "posix_fadvise"):
        return "This system has no posix_fadvise, to drop files from its cache."
    return inside_own_pipeline(situation)


def no_gpu(situation: Situation) -> str | None:
    return None if situation.hardware.gpu else "It needs a GPU, and this job runs on a CPU."


def cannot_stage(situation: Situation) -> str | None:
    if situation.unknown_length and situation.hardware.gpu:
        return "It needs your pipeline's length. Add tf.data.experimental.assert_cardinality."
    return no_gpu(situation)


def no_tf32(situation: Situation) -> str | None:
    hardware = situation.hardware
    if hardware.gpu and (hardware.gpu_capability or (8, 0)) < (8, 0):
        return f"It needs a GPU of compute capability 8.0 or later, unlike the {hardware.gpu}."
    return no_gpu(situation)


def no_tensor_cores(situation: Situation) -> str | None:
    hardware = situation.hardware
    if hardware.has_tensor_cores:
        return None
    lack = f"The {hardware.gpu} has no Tensor Cores" if hardware.gpu else "This job runs on a CPU"
    return f"{lack}; expect a gain only on a GPU with Tensor Cores."


def pays_on_a_gpu(situation: Situation) -> str | None:
    return None if situation.hardware.gpu else "This job runs on a CPU; expect a gain on a GPU."


def pays_on_a_cpu(situation: Situation) -> str | None:
    return "This job runs on a GPU; only its CPU work can gain." if situation.hardware.gpu else None


def one_core(situation: Situation) -> str | None:
    if situation.hardware.cores == 1:
        return "There is one core here, so more threads help only where they wait for storage."
    return None


def follows_a_schedule(situation: Situation) -> str | None:
    if situation.scheduled:
        return "Your optimizer follows a learning-rate schedule, which runs as written."
    return None


def has_own_optimizer(situation: Situation) -> str | None:
    return "Your model is compiled, and keeps its own optimizer." if situation.compiled else None


def no_batch_norm(situation: Situation) -> str | None:
    if situation.has_batch_norm:
        return None
    return "The model has no batch norm to fuse: one on images, trainable, and made before build()."
