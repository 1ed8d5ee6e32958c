import keras
import tensorflow as tf


def sum_gradients(
    optimizer: keras.Optimizer, waited: tf.Variable, pack_bytes: int, dtype: str | None
) -> None:
    """Sum the replicas' gradients before each update. `waited` counts the seconds this adds."""
    apply = optimizer.apply

    def apply_sums(gradients: list, variables: list | None = None) -> None:
        own = [each for each in gradients if each is not None]
        ready = moment_after(own)
        sums = all_reduce(own, pack_bytes, dtype)
        waited.assign_add(moment_after(sums) - ready)
        apply([None if each is None else sums.pop(0) for each in gradients], variables)

    optimizer.apply = apply_sums
    getattr(optimizer, "inner_optimizer", optimizer)._all_reduce_sum_gradients = list  # not twice


def all_reduce(gradients: list, pack_bytes: int, dtype: str | None) -> list:
    replica = tf.distribute.get_replica_context()
    if not (pack_bytes or dtype):
        return replica.all_reduce("SUM", gradients)
    pack_bytes = pack_bytes or 2**62
    packs: list[list[tf.Tensor]] = [[]]
    for gradient in map(tf.convert_to_tensor, reversed(gradients)):  # the last layer's come first
        size = sum(each.shape.num_elements() * each.dtype.size for each in packs[-1])
        if packs[-1] and (size >= pack_bytes or gradient.dtype != packs[-1][0].dtype):
            packs.append([])
        packs[-1].append(gradient)
    sums = []
    for pack in packs:
        flat = tf.concat([tf.reshape(each, [-1]) for each in pack], 0)
        flat = tf.cast(replica.all_reduce("SUM", tf.cast(flat, dtype or flat.dtype)), flat.dtype)
        parts = tf.split(flat, [each.shape.num_elements() for each in pack])
        sums += [tf.reshape(part, each.shape) for part, each in zip(parts, pack, strict=True)]
    return sums[::-1]


def moment_after(gradients: list) -> tf.Tensor:
    tensors = [getattr(each, "values", each) for each in gradients]
    with tf.control_dependencies(tensors):
        marker = tf.reshape(tensors[0], [-1])[:1]
    # The host must read a value, or on a GPU it would time only the launch of the kernels.
    with tf.control_dependencies([tf.raw_ops.Assert(condition=True, data=[marker])]):
        return tf.timestamp()
