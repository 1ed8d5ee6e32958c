"""The user's own call of `fit`, with all its arguments, steered from outside."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from workbench.errors import WorkbenchError
from workbench.outline.code import Site
from workbench.runtime import clock, guard, synthetic
from workbench.runtime.adapter import adapter, keras
from workbench.runtime.fetching import Fetched, watched_step
from workbench.runtime.fitting import loss_in
from workbench.runtime.loop.loop import Fetches, Loop, LoopEvent, Notify, length_of

EPOCH_HOOKS = ("on_epoch_begin", "on_epoch_end")
OTHER_HOOKS = ("on_train_begin", "on_train_end", "on_test_begin", "on_test_end")
BATCH_HOOKS = {
    "on_train_batch_begin": "on_batch_begin",
    "on_train_batch_end": "on_batch_end",
    "on_test_batch_begin": "on_test_batch_begin",
    "on_test_batch_end": "on_test_batch_end",
}
MOST_PADDED_EPOCHS = 10**6  # more stands for no limit, and a callback ends the training
# Timed epochs must be alike, so each is validated, and that counts by its share.
ENDLESS = {"epochs": 10**9, "validation_freq": 1}


class FitLoop(Loop):
    """A call of `fit` in the user's script."""

    def __init__(
        self,
        site: Site,
        notify: Notify,
        fetches: Fetches,
        fit: Callable[..., Any],
        model: Any,
        arguments: dict,
    ) -> None:
        """Take over the call. `fit` is Keras's own, and `arguments` are the user's, by name."""
        super().__init__(site, notify)
        self.fit, self.model, self.arguments = fit, model, arguments
        self.optimizer = getattr(model, "optimizer", None)
        self.steps_per_call = adapter.steps_per_execution(model)
        self.first_epoch = arguments.get("initial_epoch", 0)
        self.epochs = max(0, arguments.get("epochs", 1) - self.first_epoch)
        self.validation_share = _share_validated(
            arguments.get("validation_freq", 1), self.first_epoch, self.epochs
        )
        data, asked = arguments.get("x"), arguments.get("steps_per_epoch")
        self.keeps_iterator = adapter.keeps_iterator(data, _batches_in(data), asked)
        self.validates = arguments.get("validation_data") is not None
        last = arguments["validation_data"] if self.validates else data
        if isinstance(last, adapter.sequence):
            pool = adapter.pool_of(last, arguments)
            if pool["workers"] > 1 or (pool["workers"] and pool["use_multiprocessing"]):
                self.worker_wait = adapter.dialect.worker_wait
        self.may_stop_early = any(map(_may_stop, self.callbacks))
        self.fetches = fetches
        self.logs: Any = {}
        # A request may set these. Its two callbacks then stand around the user's, in place of the
        # one that reports each step.
        self.steering: tuple[Any, ...] = ()
        self.epoch_number: Callable[[int], int] = self._among_the_real_epochs
        self._undo: list[Callable[[], Any]] = []

    def loss(self) -> float | None:
        return loss_in(self.logs)

    @property
    def callbacks(self) -> list[Any]:
        given = self.arguments.get("callbacks")
        return tf.nest.flatten(getattr(given, "callbacks", given) or [])

    def run(self) -> Any:
        callbacks = self.callbacks
        for callback in callbacks:
            self._watch(callback)
        first, *last = self.steering or [_Steering(self, callbacks)]
        arguments = {**self.arguments, "callbacks": [first, *callbacks, *last]}
        if self.endless and not self.epochs:
            raise WorkbenchError(f"The fit at {self.site} trains for no epochs. Ask for more.")
        try:
            while self.endless:  # again only if a callback has stopped it in mid-epoch
                self.fit(self.model, **arguments | ENDLESS)
            return self._padded(self.fit(self.model, **arguments))
        finally:
            while self._undo:
                self._undo.pop()()

    def replace(self, owner: Any, name: str, value: Any) -> None:
        """Set an attribute until the loop ends."""
        if name in vars(owner):
            self._undo.append(functools.partial(setattr, owner, name, vars(owner)[name]))
        else:
            self._undo.append(functools.partial(delattr, owner, name))
        setattr(owner, name, value)

    def _watch(self, callback: Any) -> None:
        for hook in OTHER_HOOKS:
            self.replace(callback, hook, _carrying_on(getattr(callback, hook)))
        for hook in EPOCH_HOOKS:
            self.replace(callback, hook, self._timed(callback, hook))
        for hook, alias in BATCH_HOOKS.items():
            if _overrides(callback, hook) or _overrides(callback, alias):
                self.replace(callback, hook, self._timed(callback, hook))

    def _timed(self, callback: Any, hook: str) -> Callable[..., None]:
        name, method = type(callback).__name__, _carrying_on(getattr(callback, hook))

        def timed(number: int, *args: Any, **kwargs: Any) -> None:
            if hook in EPOCH_HOOKS:
                number = self.epoch_number(number)
            began = clock.now()
            method(number, *args, **kwargs)
            seconds = clock.now() - began
            self.callback_seconds[name, hook.split("_")[1]] += seconds
            self.seconds_in_callbacks += seconds
            if hook == "on_epoch_end" and self.endless:
                self.model.stop_training = False

        return timed

    def _among_the_real_epochs(self, number: int) -> int:
        """Start the numbers over in an endless loop, since a schedule may know no others."""
        return self.first_epoch + (number - self.first_epoch) % self.epochs

    def _padded(self, history: Any) -> Any:
        """Fill the history of a shortened `fit`, which later code may plot against its epochs."""
        if self.leaving and self.epochs and self.epochs < MOST_PADDED_EPOCHS:
            missing = self.epochs - len(history.epoch)
            history.epoch.extend(range(history.epoch[-1] + 1, history.epoch[-1] + 1 + missing))
            for values in history.history.values():
                values.extend(values[-1:] * missing)
        return history


class _Steering(keras.callbacks.Callback):
    """Reports each step and epoch to the loop.

    It wraps Keras's step functions, since a batch hook would make Keras sync the logs.
    """

    def __init__(self, loop: FitLoop, callbacks: list[Any]) -> None:
        super().__init__()
        self._loop, self._cut, self._validating = loop, False, False
        self._checkpoints = [
            (each, each.best)
            for each in callbacks
            if isinstance(each, keras.callbacks.ModelCheckpoint)
        ]
        self._train: Any = None
        self._test: Any = None
        self._stopped = False  # by us, to cut a pass
        self._repeated: Any = None
        self._iterator: Any = None

    def on_train_begin(self, logs: Any = None) -> None:
        loop = self._loop
        self.params["epochs"] = loop.arguments.get("epochs", 1)
        loop.steps = loop.steps or self.params.get("steps")
        if self._train is None:
            self._train = loop.model.train_function
            loop.replace(loop.model, "train_function", self._train_step)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._cut = False
        # Or the side with a lucky early score would save less often for ever after.
        for checkpoint, best in self._checkpoints if self._loop.endless else ():
            checkpoint.best = best
        self._loop.notify(LoopEvent.EPOCH)

    def on_test_begin(self, logs: Any = None) -> None:
        self._retire_training_iterator()
        loop, self._cut = self._loop, False
        loop.validation_steps = loop.validation_steps or adapter.validation_batches(loop.model)
        if self._test is None:
            self._test = loop.model.test_function
            loop.replace(loop.model, "test_function", self._test_step)
        self._validating = True

    def on_test_end(self, logs: Any = None) -> None:
        self._validating = False
        self._retire_iterator()
        self._loop.notify(LoopEvent.VALIDATED)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._retire_training_iterator()
        self._loop.epoch_logs = logs  # the user's callbacks may add to them
        # A callback's own stop in mid-epoch, as on a NaN, still counts.
        asked = self._loop.model.stop_training and not (self._stopped or self._loop.endless)
        self._loop.model.stop_training = self._loop.leaving or asked
        self._stopped = False

    def _retire_training_iterator(self) -> None:
        loop = self._loop
        if not loop.keeps_iterator and (self._cut or not loop.arguments.get("steps_per_epoch")):
            self._retire_iterator()
        self._iterator = None  # or else Keras may go on with it

    def _retire_iterator(self) -> None:
        # Freeing one that has workers is a steady part of the epoch, and no chance stall.
        if self._iterator is not None and self._loop.endless and not self._loop.worker_wait:
            self._loop.spent_iterators.append(self._iterator)
        self._iterator = None

    def _train_step(self, iterator: Any) -> Any:
        loop = self._loop
        self._end_if_cut()
        self._iterator = iterator
        if loop.synthetic:
            iterator = self._repeated = self._repeated or iter(
                synthetic.repeated(iterator.get_next(), iterator.element_spec)
            )
        loop.logs = self._watched(iterator) if loop.watches_steps else self._train(iterator)
        if not loop.notify(LoopEvent.STEP):
            if loop.keeps_iterator:
                loop.model.stop_training = self._stopped = True
            else:
                self._cut = True
        return loop.logs

    def _watched(self, iterator: Any) -> Any:
        loop, fetched = self._loop, Fetched()
        try:
            logs, _ = watched_step(
                self._train, iterator, timed=loop.steps_per_call == 1, fetched=fetched
            )
        finally:  # in Keras 3.5, an epoch's last call trains and then raises
            loop.examples += fetched.examples
        if fetched.in_graph and fetched.seconds is not None:  # where `fetches` cannot see
            loop.fetches.add(fetched.seconds)
        return logs

    def _test_step(self, iterator: Any) -> Any:
        if not self._validating:  # a callback's own call of evaluate
            return self._test(iterator)
        self._end_if_cut()
        self._iterator = iterator
        logs = self._test(iterator)
        self._cut = not self._loop.notify(LoopEvent.VALIDATION_STEP)
        return logs

    def _end_if_cut(self) -> None:
        if self._cut:
            if self._validating == self._loop.validates:
                self._loop.skipped_wait += self._loop.worker_wait
            adapter.end_pass(self._loop.model)


def _carrying_on(hook: Callable[..., Any]) -> Callable[..., None]:
    """Return the hook, made to go on where it fails for want of something that was held back."""

    def carrying_on(*args: Any, **kwargs: Any) -> None:
        try:
            hook(*args, **kwargs)
        except Exception as error:
            if not guard.held_back_in(error):
                raise

    return carrying_on


def _may_stop(callback: Any) -> bool:
    """Tell whether a callback has code that ends the training by how it is going."""
    code = getattr(callback.on_epoch_end, "__code__", None)
    stops = code is not None and "stop_training" in code.co_names
    return stops or isinstance(callback, keras.callbacks.EarlyStopping)


def _share_validated(frequency: Any, first_epoch: int, epochs: int) -> float:
    """Return the share of epochs that are validated.

    `frequency` is a number of epochs, or a list of them counted from 1.
    """
    if frequency == 1 or not epochs:
        return 1.0
    numbers = range(first_epoch + 1, first_epoch + epochs + 1)
    if isinstance(frequency, int):
        return (numbers[-1] // frequency - first_epoch // frequency) / epochs
    return sum(number in numbers for number in set(frequency)) / epochs


def _batches_in(data: Any) -> int | None:
    if isinstance(data, tf.data.Dataset | adapter.sequence):
        return length_of(data)
    return None


def _overrides(callback: Any, hook: str) -> bool:
    inherited = getattr(type(callback), hook) is getattr(keras.callbacks.Callback, hook)
    return hook in vars(callback) or not inherited
