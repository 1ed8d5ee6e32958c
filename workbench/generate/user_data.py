"""What `dataset=` and `validation=` may be besides a function: arrays, a Sequence, a generator."""

import functools
import inspect
import types
from typing import Any

from workbench.errors import WorkbenchError
from workbench.generate.saved_model import comes_from

AS_IT_STANDS = (
    "To measure your code as it stands, put %%workbench above the cell that calls fit (after "
    "%load_ext workbench), or pass script='train.py'."
)


def data_source(data: Any, argument: str) -> Any:
    """Return the data in a form that can be sent to a worker, and read there more than once."""
    if isinstance(data, types.GeneratorType):
        return _from_its_start(data, argument)
    if _holds_arrays(data) or (comes_from(data, "keras") and hasattr(data, "__getitem__")):
        return tuple(data) if isinstance(data, list) else data
    if comes_from(data, "tensorflow") and hasattr(data, "element_spec"):
        raise WorkbenchError(
            f"{argument}= got a live tf.data.Dataset, which cannot be sent to another process. "
            f"{AS_IT_STANDS} Or pass a function that builds it."
        )
    raise WorkbenchError(
        f"{argument} takes a function that builds the data, 'file.py:function', arrays such as "
        f"(x, y), a Sequence or a generator. Received: a {type(data).__name__}. {AS_IT_STANDS}"
    )


def _holds_arrays(data: Any) -> bool:
    if isinstance(data, tuple | list | dict):
        parts = data.values() if isinstance(data, dict) else data
        return bool(parts) and all(part is None or _holds_arrays(part) for part in parts)
    return len(getattr(data, "shape", ())) > 0


def _from_its_start(generator: Any, argument: str) -> Any:
    """Return a call that makes this generator afresh. The user's own is not advanced."""
    code, frame = generator.gi_code, generator.gi_frame
    starred = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    if inspect.getgeneratorstate(generator) != inspect.GEN_CREATED or starred or ".0" in names:
        raise WorkbenchError(
            f"{argument}= got a generator that cannot be started again. Pass a function that "
            f"makes it, such as {argument}=lambda: batches(x, y)."
        )
    values = frame.f_locals
    cells = tuple(types.CellType(values[name]) for name in code.co_freevars)
    function = types.FunctionType(code, frame.f_globals, closure=cells)
    positional = [values[name] for name in names[: code.co_argcount]]
    named = {name: values[name] for name in names[code.co_argcount :]}
    call: Any = functools.partial(function, *positional, **named)
    call.__name__ = code.co_name
    return call
