from collections.abc import Callable, Iterator
from typing import Any

import keras
import tensorflow as tf
from keras.src.trainers.data_adapters import get_data_adapter


def as_dataset(source: Any, batch_size: int, prepare: Callable = lambda data: data) -> Callable:
    """Arrays, a Sequence or a generator, or a function that gives one, read as `fit` reads it."""

    def make(**arguments: Any) -> tf.data.Dataset:
        def made() -> Any:
            return prepare(source(**arguments) if callable(source) else source)

        data = made()
        if isinstance(data, tf.data.Dataset):
            return data
        if not isinstance(data, keras.utils.PyDataset | Iterator):
            parts = keras.utils.unpack_x_y_sample_weight(data)
            return get_data_adapter(*parts, batch_size=batch_size, shuffle=True).get_tf_dataset()
        adapter = get_data_adapter(data, shuffle=isinstance(data, keras.utils.PyDataset))

        def epoch() -> Iterator[Any]:
            if not isinstance(data, keras.utils.PyDataset):  # a generator can be read only once
                yield from get_data_adapter(made()).get_numpy_iterator()
                return
            adapter.on_epoch_begin()
            try:
                yield from adapter.get_numpy_iterator()
            finally:
                adapter.on_epoch_end()

        signature = adapter.get_tf_dataset().element_spec
        dataset = tf.data.Dataset.from_generator(epoch, output_signature=signature)
        if adapter.num_batches:
            dataset = dataset.apply(tf.data.experimental.assert_cardinality(adapter.num_batches))
        return dataset.prefetch(tf.data.AUTOTUNE)

    return make
