"""keras-lr-finder's class, made to work on Keras 3. It acts on the user's live model."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import keras
import keras_lr_finder

from workbench.errors import WorkbenchError
from workbench.runtime.adapter import adapter

DIVERGED, WARM_BATCHES = 4, 5


class LRFinder(keras_lr_finder.LRFinder):
    """Runs a range test on a live model, and leaves its weights and optimizer as they were."""

    def find(
        self,
        x_train: Any,
        y_train: Any,
        start_lr: float,
        end_lr: float,
        batch_size: int = 64,
        epochs: int = 1,
        **fit_arguments: Any,
    ) -> None:
        """Train while the rate rises, until the loss diverges. Fills `lrs` and `losses`.

        Args:
            x_train: The inputs, as arrays that `fit` takes.
            y_train: Their labels.
            start_lr: The rate of the first step.
            end_lr: The rate of the last. Each step multiplies it by the same factor.
            batch_size: The examples in a step.
            epochs: How many passes over the data the rise is spread across.
            **fit_arguments: Are passed on to `fit`.
        """
        if not getattr(self.model, "compiled", False):
            raise WorkbenchError("LRFinder needs a compiled model. Call model.compile first.")
        if not 0 < start_lr < end_lr:
            raise WorkbenchError(
                f"LRFinder needs 0 < start_lr < end_lr. Received: {start_lr!r} and {end_lr!r}."
            )
        examples = len(keras.tree.flatten(x_train)[0])
        steps = epochs * math.ceil(examples / batch_size)
        self.lr_mult = (end_lr / start_lr) ** (1 / max(1, steps - 1))
        self.lrs: list[float] = []
        self.losses: list[float] = []
        self.best_loss = math.inf
        callback = keras.callbacks.LambdaCallback(on_train_batch_end=self.on_batch_end)
        callbacks = [callback, *fit_arguments.pop("callbacks", ())]
        with self._restored(x_train):
            self.model.optimizer.learning_rate = start_lr
            self.model.fit(
                x_train, y_train, batch_size, epochs, callbacks=callbacks, **fit_arguments
            )

    def on_batch_end(self, batch: int, logs: dict[str, Any]) -> None:
        rate, loss = float(self.model.optimizer.learning_rate), float(logs["loss"])
        self.lrs.append(rate)
        self.losses.append(loss)
        self.model.reset_metrics()  # Keras logs the mean since the last reset
        risen = len(self.losses) > WARM_BATCHES and loss > DIVERGED * abs(self.best_loss)
        # Against the start too, or noise around a loss near zero would look like divergence.
        if not math.isfinite(loss) or (risen and loss > self.losses[0]):
            self.model.stop_training = True
            return
        self.best_loss = min(self.best_loss, loss)
        self.model.optimizer.learning_rate = rate * self.lr_mult

    @contextlib.contextmanager
    def _restored(self, x_train: Any) -> Iterator[None]:
        model, optimizer = self.model, self.model.optimizer
        inner = getattr(optimizer, "inner_optimizer", optimizer)
        if adapter.follows_schedule(inner):
            raise WorkbenchError(
                "The optimizer follows a schedule, so its rate cannot be set. Compile the model "
                "with a plain learning rate."
            )
        if not model.built:
            model(keras.tree.map_structure(lambda part: part[:1], x_train))
        if not optimizer.built:
            optimizer.build(model.trainable_variables)
        saved = [(each, each.numpy()) for each in [*model.variables, *optimizer.variables]]
        try:
            yield
        finally:
            for variable, value in saved:
                variable.assign(value)
