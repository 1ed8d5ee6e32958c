"""Small helpers for widgets. The panel keeps to what ipywidgets 7.7 and 8 both have."""

import itertools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import ipywidgets as widgets

from workbench.common.drawing import Result

COMPACT = {"style": {"description_width": "auto"}, "layout": {"width": "auto"}}


def styled(widget: Any, *classes: str) -> Any:
    for name in classes:
        widget.add_class(name)
    return widget


def button(label: str, action: Callable[[], None], tooltip: str = "") -> widgets.Button:
    made = widgets.Button(description=label, tooltip=tooltip)
    made.on_click(lambda _: action())
    return made


def toolbar(*parts: widgets.Widget) -> widgets.Box:
    return styled(widgets.HBox(parts), "wb-toolbar")


def set_visible(widget: Any, visible: object) -> None:
    widget.layout.display = None if visible else "none"


def set_options(menu: widgets.Dropdown, options: Sequence[tuple[str, Any]], value: Any) -> None:
    """Set a menu's options and select `value`, or the first if it is not among them."""
    if tuple(menu.options) != tuple(options):
        menu.options = tuple(options)
    values = [each for _, each in options]
    menu.value = value if value in values else next(iter(values), None)


class Fold:
    """A collapsible section. It replaces Accordion, whose headers a keyboard cannot reach."""

    def __init__(self) -> None:
        self._title, self._open = "", False
        self._header = styled(button("", self._flip), "wb-fold")
        self._rows: Sequence[widgets.Widget] = ()
        self._content = widgets.VBox()
        self.root = widgets.VBox([self._header, self._content])

    def show(self, title: str, rows: Sequence[widgets.Widget]) -> None:
        self._title, self._rows = title, rows
        self._draw()

    def _flip(self) -> None:
        self._open = not self._open
        self._draw()

    def _draw(self) -> None:
        self._header.description = f"{'▾' if self._open else '▸'} {self._title}"
        # The browser draws hidden children too, and most knobs are in a fold.
        self._content.children = self._rows if self._open else ()


def close_all(widget: Any) -> None:
    for child in getattr(widget, "children", ()):
        close_all(child)
    for part in (widget.layout, getattr(widget, "style", None), widget):
        if part is not None:
            part.close()


def free_path(name: str | Path) -> Path:
    """Return an unused path, numbering the name if it is taken."""
    first = Path(name).absolute()
    others = (first.with_stem(f"{first.stem}_{number}") for number in itertools.count(2))
    return next(p for p in itertools.chain([first], others) if not os.path.lexists(p))


def result_page(result: Result) -> str:
    from workbench.views.html.results import result_html  # the panel appears before matplotlib

    return result_html(result)
