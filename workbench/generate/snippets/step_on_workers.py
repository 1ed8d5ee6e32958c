import keras
import tensorflow as tf


def step_on_workers(model: keras.Model, strategy: tf.distribute.Strategy) -> None:
    """Keras' own step fails across workers, so give `fit` one that calls `strategy.run`."""
    devices = len(strategy.extended.worker_devices)

    @tf.function(reduce_retracing=True)
    def step(batch: tuple) -> dict:
        def part(replica: tf.distribute.experimental.ValueContext) -> tuple:
            number = replica.replica_id_in_sync_group % devices
            return tf.nest.map_structure(lambda each: each[number::devices], batch)

        parts = strategy.experimental_distribute_values_from_function(part)
        return strategy.experimental_local_results(strategy.run(model.train_step, [parts]))[0]

    model.train_function = lambda batches: step(batches.get_next_as_optional().get_value())
    model._distribute_strategy = None  # the dataset is this worker's share already
