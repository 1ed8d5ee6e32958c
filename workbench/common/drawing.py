"""The base of all results. The views, and so matplotlib, load only when one is shown."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.common.masking import mask

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result:
    """Base of the frozen data classes that users get back. `str()` is the one-line answer."""

    def __repr__(self) -> str:
        return mask(str(self))

    def to_dict(self) -> dict[str, Any]:
        """The result as JSON types."""
        return to_plain(self)

    def plot(self) -> "Figure":
        """The result's chart. Raises WorkbenchError if nothing was measured."""
        from workbench.views.charts.results import plot

        return plot(self)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        from workbench.views.html.results import cell_html

        return {"text/plain": mask(str(self)), "text/html": str(cell_html(self))}


def to_plain(value: Any) -> Any:
    """The value as JSON types. Private fields are left out, and NaN and infinity become None."""
    return _converter().unstructure(value)


@functools.cache
def _converter() -> Any:
    import cattrs
    from cattrs.gen import make_dict_unstructure_fn, override

    converter = cattrs.Converter(unstruct_collection_overrides={frozenset: list, Mapping: dict})

    def public_fields(cls: Any) -> Any:
        # By each value's own class, since a result may hold a subclass of what it declares.
        overrides: dict[str, Any] = {
            field.name: override(omit=field.name[0] == "_", unstruct_hook=converter.unstructure)
            for field in dataclasses.fields(cls)
        }
        return make_dict_unstructure_fn(cls, converter, **overrides)

    converter.register_unstructure_hook_factory(dataclasses.is_dataclass, public_fields)
    converter.register_unstructure_hook(float, lambda v: float(v) if math.isfinite(v) else None)
    converter.register_unstructure_hook(Path, str)
    converter.register_unstructure_hook(
        tuple, lambda v: converter.unstructure(list(v))
    )  # named too
    return converter
