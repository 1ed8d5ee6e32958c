import collections

import keras
import tensorflow as tf


def step_on_servers(
    model: keras.Model, coordinator: tf.distribute.coordinator.ClusterCoordinator, workers: int
) -> None:
    """Give `fit` a step that hands a batch to the next free worker."""
    running: collections.deque = collections.deque()

    @tf.function(reduce_retracing=True)
    def step(batch: tuple) -> dict:
        return coordinator.strategy.run(model.train_step, [batch])

    def schedule(batches: tf.data.Iterator) -> dict:
        if not hasattr(batches, "begun"):  # a new `fit` must not report the last one's steps
            batches.begun = True
            running.clear()
        running.append(coordinator.schedule(step, [batches.get_next_as_optional().get_value()]))
        # Two for each worker, so that none waits for its next batch.
        return (running.popleft() if len(running) > 2 * workers else running[0]).fetch()

    model.train_function = schedule
    model._distribute_strategy = None  # the batches are read here, and not by the workers
