"""The GPUs that this process trains on: choosing them, waiting for them, and their memory."""

import contextlib
import os
from typing import Any

import tensorflow as tf

from workbench.runtime.protocol import GpuInUse
from workbench.runtime.tf_compat import sync_device

IN_USE = 0.01  # of the fullest GPU's peak. TensorFlow puts a few bytes on each one that it sees.


def share_gpu_memory() -> None:
    """Turn on memory growth, so that two workers fit on one GPU.

    Unlike set_memory_growth, this does not start CUDA.
    """
    os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] = "true"


def keep_to_first_gpu() -> None:
    """Hide all GPUs but the first, since TensorFlow opens even other people's.

    Call it after the user's file has run, which may choose its own.
    """
    if len(visible := tf.config.get_visible_devices("GPU")) > 1:
        with contextlib.suppress(RuntimeError):  # that file has started the runtime
            tf.config.set_visible_devices(visible[:1], "GPU")


def own_gpus() -> list[str]:
    """Return the device names of this process's GPUs. Asking starts the runtime."""
    devices = tf.config.list_logical_devices()
    home = _task_of(devices[0])  # a cluster's other tasks are listed too, after this one
    return [each.name for each in devices if each.device_type == "GPU" and _task_of(each) == home]


def wait_for(gpus: list[str]) -> None:
    """Wait until the GPUs' kernels have run. `sync_devices` would ask other tasks, and fail."""
    for name in gpus:
        with tf.device(name):
            sync_device()


def gpus_in_use() -> tuple[GpuInUse, ...]:
    """Return the GPUs that this process trains on. Call it once a step has run."""
    if not (peaks := _peaks()):
        return ()
    listed, visible = tf.config.list_physical_devices("GPU"), tf.config.get_visible_devices("GPU")
    if len(visible) == len(peaks):  # or else the script has divided them
        pairs = zip(visible, peaks, strict=True)
        visible = [gpu for gpu, peak in pairs if peak >= IN_USE * max(peaks)]
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    # A script that sets the variable once CUDA has started changes nothing.
    entries = chosen if chosen[0] and len(chosen) >= len(listed) else range(len(listed))
    return tuple(
        GpuInUse(_name_of(gpu), str(entries[listed.index(gpu)]).strip()) for gpu in visible
    )


def peak_memory() -> int | None:
    """Return the peak bytes in use on the fullest GPU."""
    return max(_peaks(), default=None)


def forget_peak_memory() -> None:
    """Reset the GPUs' peaks.

    Call it after the first step, in which autotuning borrows gigabytes in a new process only.
    """
    for index in range(len(own_gpus())):
        tf.config.experimental.reset_memory_stats(f"GPU:{index}")


def _peaks() -> list[int]:
    read = tf.config.experimental.get_memory_info
    return [read(f"GPU:{index}")["peak"] for index in range(len(own_gpus()))]


def _name_of(gpu: Any) -> str:
    return tf.config.experimental.get_device_details(gpu).get("device_name", "GPU")


def _task_of(device: Any) -> str:
    return device.name.rpartition("/device:")[0]
