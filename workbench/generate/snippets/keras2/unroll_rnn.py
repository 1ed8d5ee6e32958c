import functools

import keras
import tensorflow as tf

from workbench.knobs.layer_patches import layers_in, patch_for_steps


def unroll_rnns(model: keras.Model) -> None:
    """Unroll each recurrent layer wherever it is given a short, fixed length."""

    def call(layer: keras.layers.RNN, inputs: tf.Tensor, *args: object, **options: object) -> tuple:
        length = tf.nest.flatten(inputs)[0].shape[0 if layer.time_major else 1]
        # Unrolled, Keras would zero the wrong outputs: it does not reverse the mask for that.
        masks_backwards = layer.go_backwards and tf.nest.flatten(options.get("mask"))[0] is not None
        usual = {x: vars(layer).get(x, False) for x in ("unroll", "_could_use_gpu_kernel")}
        if length is not None and 1 < length <= 128 and not masks_backwards:
            vars(layer).update(unroll=True, _could_use_gpu_kernel=False)
        try:
            return type(layer).call(layer, inputs, *args, **options)
        finally:
            vars(layer).update(usual)

    has_gpu = tf.config.list_physical_devices("GPU")
    for layer in layers_in(model):
        uses_cudnn = has_gpu and getattr(layer, "_could_use_gpu_kernel", False)  # which is faster
        if isinstance(layer, keras.layers.RNN) and not (layer.unroll or uses_cudnn):
            patch_for_steps(layer, "call", functools.partial(call, layer))
