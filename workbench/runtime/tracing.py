"""Record a few training steps with the TensorFlow profiler, from inside the training process."""

import contextlib
import gc
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from workbench.errors import WorkbenchError

STEP_EVENT = "train"
INPUT_WAIT_EVENT = "wait for input"
AUGMENTING = (
    "Random",
    "RandAugment",
    "AugMix",
    "CutMix",
    "MixUp",
)  # how such layers' classes begin


class StepTracer:
    """Marks steps and input waits in a trace. Call everything from the training thread."""

    def __init__(self, logdir: str | Path) -> None:
        self.logdir = Path(logdir)
        self._running = self._collecting = False
        self._step = contextlib.ExitStack()

    def start(self) -> None:
        import tensorflow as tf

        # Level 2 has every operation and tf.data iterator. Python tracing would swamp the steps.
        options = tf.profiler.experimental.ProfilerOptions(
            host_tracer_level=2, python_tracer_level=0, device_tracer_level=1
        )
        try:
            tf.profiler.experimental.start(str(self.logdir), options)
        except (tf.errors.AlreadyExistsError, tf.errors.UnavailableError) as error:
            raise WorkbenchError(
                "Another TensorFlow profiler is running in this process. Stop it with "
                "tf.profiler.experimental.stop(), or set the TensorBoard callback's "
                "profile_batch=0."
            ) from error
        self._running = True
        # One collection in so few steps would read as the job's overhead.
        self._collecting = gc.isenabled()
        gc.disable()

    def begin_step(self, number: int) -> None:
        import tensorflow as tf

        self.end_step()
        if self._running:
            # `_r` makes the event a root, which is how xprof recognises a step.
            marker = tf.profiler.experimental.Trace(STEP_EVENT, step_num=number, _r=1)
            self._step.enter_context(marker)

    def end_step(self) -> None:
        self._step.close()

    @contextlib.contextmanager
    def input_wait(self) -> Iterator[None]:
        """Put this around the fetch of a batch. It does nothing while no trace is running."""
        if not self._running:
            yield
            return
        import tensorflow as tf

        with tf.profiler.experimental.Trace(INPUT_WAIT_EVENT):
            yield

    def stop(self) -> Path:
        """End the trace and return its .xplane.pb file."""
        import tensorflow as tf

        self.end_step()
        self._running = False
        if self._collecting:
            gc.enable()
        tf.profiler.experimental.stop()
        files = list(self.logdir.glob("plugins/profile/*/*.xplane.pb"))
        if not files:
            raise WorkbenchError(
                f"The profiler wrote no trace under {self.logdir}. Check that its disk has room."
            )
        return max(files, key=lambda file: file.stat().st_mtime)


def describe_model(model: Any) -> dict[str, Any]:
    """Return each layer's class by name, and the FLOPs of one example (None if unknown).

    FLOPs count the multiplications and additions of convolutions and dense layers. A model with
    any other heavy layer, such as attention, gets None, since a partial count would mislead.
    """
    layers = list(_leaf_layers(model))
    counts = [_forward_flops(layer) for layer in layers]
    known = [count for count in counts if count is not None]
    whole = bool(sum(known)) and len(known) == len(counts)
    return {
        "name": model.name,
        "layers": {layer.name: type(layer).__name__ for layer in layers},
        "forward_flops": sum(known) if whole else None,
        "training_flops": _training_flops(layers, known) if whole else None,
    }


def _training_flops(layers: list[Any], forward: list[int]) -> int:
    """Return the FLOPs of training on one example.

    A layer's weights, and its input, each take as much again where they need a gradient.
    """
    total, learns_earlier = 0, False
    for layer, flops in zip(layers, forward, strict=True):
        learns = bool(layer.trainable_weights)
        total += flops * (1 + learns + learns_earlier)
        learns_earlier |= learns
    return total


def _leaf_layers(model: Any) -> Iterator[Any]:
    for layer in model.layers:
        if getattr(layer, "layers", None):
            yield from _leaf_layers(layer)
        else:
            yield layer


def _forward_flops(layer: Any) -> int | None:
    from workbench.runtime.adapter import adapter, keras

    layers = keras.layers
    kernels = [weight.shape for weight in adapter.weights(layer) if len(weight.shape) > 1]
    if not kernels or isinstance(layer, layers.Embedding):
        return 0
    transposed = isinstance(
        layer, layers.Conv1DTranspose | layers.Conv2DTranspose | layers.Conv3DTranspose
    )
    if not (isinstance(layer, layers.Dense) or hasattr(layer, "kernel_size")):
        return None
    try:
        # A kernel is applied once at each position of the output, or of the input if transposed.
        shape = (layer.input if transposed else layer.output).shape
    except (AttributeError, ValueError):  # a subclassed model's layers have no symbolic tensors
        return None
    positions = shape[2:] if getattr(layer, "data_format", "") == "channels_first" else shape[1:-1]
    if None in positions or hasattr(layer, "cell"):
        return None
    return 2 * math.prod(positions) * sum(math.prod(kernel) for kernel in kernels)
