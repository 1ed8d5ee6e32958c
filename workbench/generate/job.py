"""A job: what is trained on what, apart from the knobs."""

import copy
import difflib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.common.interpreter import OWN, Interpreter
from workbench.errors import WorkbenchError
from workbench.generate import named_models, saved_model, user_code, user_data
from workbench.generate.named_models import Application, NamedModel
from workbench.generate.pixels import Pixels, parse_pixels
from workbench.generate.saved_model import SavedModel
from workbench.generate.user_code import REQUIRED, UserCode
from workbench.knobs import of_model
from workbench.knobs.checklist import BUILT_IN, Checklist
from workbench.knobs.knob import Knob
from workbench.knobs.values import Integer, optional

# The parameters that the workbench fills in itself.
SUPPLIED = {"model": ("input_shape", "num_classes"), "dataset": ("batch_size", "image_size")}


@dataclass(frozen=True)
class JobParts:
    """The user's arguments at one moment. Equal jobs run the same code."""

    model: NamedModel | SavedModel | UserCode
    dataset: UserCode | None
    validation: UserCode | None
    loss: str | UserCode | None
    image_size: int | None
    num_classes: int | None
    pixels: Pixels | None
    seed: int

    @property
    def own_model(self) -> bool:
        return isinstance(self.model, SavedModel | UserCode)

    @property
    def stamp(self) -> str:
        """A fingerprint that changes when a file behind the script's text does."""
        parts = (self.model, self.dataset, self.loss)
        return " ".join(getattr(part, "digest", getattr(part, "stamp", "")) for part in parts)

    def own_code(self) -> dict[str, UserCode]:
        """Return the user's code in this job, by the names that the script gives it."""
        parts = {
            "your_model": self.model,
            "your_dataset": self.dataset,
            "your_validation": self.validation,
            "your_loss": self.loss,
            "your_classes": getattr(self.model, "custom_objects", None),
        }
        return {name: part for name, part in parts.items() if isinstance(part, UserCode)}

    def checklist(self) -> Checklist:
        return Checklist([*BUILT_IN, *self._own_knobs()])

    def _own_knobs(self) -> Iterator[Knob]:
        if getattr(self.model, "has_width", False):
            yield of_model.WIDTH
        if isinstance(self.model, Application):
            yield from (of_model.WEIGHTS, of_model.FROZEN)
        for owner, code in (("model", self.model), ("dataset", self.dataset)):
            if isinstance(code, UserCode):
                free = {k: v for k, v in code.parameters.items() if k not in SUPPLIED[owner]}
                yield from of_model.parameter_knobs(owner, free)


class JobSource:
    """The user's arguments, checked. Their functions may change, so each use captures them."""

    def __init__(
        self,
        folder: Path,
        *,
        model: Any,
        dataset: Any = None,
        validation: Any = None,
        loss: Any = None,
        image_size: int | None = None,
        num_classes: int | None = None,
        class_names: Sequence[str] | None = None,
        preprocess: Any = None,
        seed: int = 0,
        python: Interpreter = OWN,
    ) -> None:
        if validation is not None and dataset is None:
            raise WorkbenchError(
                "validation= goes with dataset=. With data=, put the images in a val/ folder "
                "beside train/, or let the workbench hold some out."
            )
        if preprocess is not None and dataset is not None:
            raise WorkbenchError(
                "preprocess= goes with data=. Your dataset runs as written: scale the pixels there."
            )
        self.folder, self._python = folder, python
        self._model = _model_source(model, folder)
        self._dataset = _data_source(dataset, "dataset")
        self._validation = _data_source(validation, "validation")
        self._loss = loss
        self._image_size = _whole_number("image_size", image_size, 1)
        self._num_classes = _whole_number("num_classes", num_classes, 1)
        if class_names and not num_classes:
            self._num_classes = len(class_names)
        self._pixels = None if preprocess is None else parse_pixels(preprocess)
        self._seed = _whole_number("seed", seed, 0) or 0

    def with_other(self, model: Any = None, dataset: Any = None) -> "JobSource":
        """Return a copy of this job with another model or dataset."""
        other = copy.copy(self)
        if model is not None:
            other._model = _model_source(model, self.folder)
        if dataset is not None:
            other._dataset = _data_source(dataset, "dataset")
        return other

    def capture(self) -> JobParts:
        model, loss = self._model, self._loss
        if isinstance(model, Path):
            model = saved_model.open_model_file(model)
        elif not isinstance(model, NamedModel | SavedModel):
            model = self._capture(model, "model", SUPPLIED["model"])
        if not isinstance(loss, str | None):
            loss = user_code.capture_object(loss, "loss", self.folder)
        dataset = self._capture(self._dataset, "dataset", SUPPLIED["dataset"])
        validation = self._capture(self._validation, "validation", SUPPLIED["dataset"])
        sent = model.custom_objects if isinstance(model, SavedModel) else model
        self._check_loadable(model=sent, dataset=dataset, validation=validation, loss=loss)
        return JobParts(
            model, dataset, validation, loss,
            self._image_size, self._num_classes, self._pixels, self._seed,
        )  # fmt: skip

    def _check_loadable(self, **parts: Any) -> None:
        for argument, code in parts.items():
            if getattr(code, "has_bytecode", False) and not self._python.runs_our_bytecode:
                raise WorkbenchError(
                    f"{argument}= holds code of this Python, {OWN.version}, which Python "
                    f"{self._python.version} cannot load. Put it in a file, and pass "
                    "'file.py:function' or script=."
                )

    def _capture(self, function: Any, argument: str, supplied: Sequence[str]) -> UserCode | None:
        if function is None:
            return None
        code = user_code.capture(function, argument, self.folder)
        for name, default in code.parameters.items():
            if default is REQUIRED and name not in supplied:
                raise WorkbenchError(
                    f"{argument}: {code.name}() needs {name!r}, and the workbench passes only "
                    f"{' and '.join(supplied)}. Give {name!r} a default, which makes it a knob."
                )
        return code


def _model_source(model: Any, folder: Path) -> Any:
    if saved_model.comes_from(model, "tf_keras"):
        raise WorkbenchError(saved_model.LEGACY_REFUSAL)
    if saved_model.comes_from(model, "keras"):
        return saved_model.copy_live_model(model, folder)
    if not isinstance(model, str | os.PathLike):
        return _function_source(model, "model")
    text = os.fspath(model)
    if text.endswith(saved_model.SUFFIXES):
        return Path(text).expanduser().absolute()
    if ".py:" in text or text.endswith(".py"):
        return _function_source(text, "model")
    if named := named_models.find_model(text):
        return named
    names = dict.fromkeys([*named_models.BUILT_IN, *(each.name for each in named_models.MODELS)])
    close = difflib.get_close_matches(text, names, n=1)
    raise WorkbenchError(
        f"There is no model {text!r}.{f' Did you mean {close[0]!r}?' if close else ''} "
        f"model takes {', '.join(named_models.BUILT_IN)}, a keras.applications name, a .keras "
        "or .h5 file, 'file.py:function', a function or a keras.Model."
    )


def _data_source(data: Any, argument: str) -> Any:
    if data is None or callable(data) or isinstance(data, str | os.PathLike):
        return _function_source(data, argument)
    return user_data.data_source(data, argument)


def _function_source(function: Any, argument: str) -> Any:
    if isinstance(function, str | os.PathLike):
        return user_code.absolute_reference(os.fspath(function), argument)
    if function is None or callable(function):
        return function
    raise WorkbenchError(
        f"{argument} takes a function that builds it, or 'file.py:function', because it is built "
        f"in another process. Received: a {type(function).__name__}."
    )


def _whole_number(argument: str, value: Any, least: int) -> int | None:
    return optional(argument, Integer(least, 2**31 - 1), value)
