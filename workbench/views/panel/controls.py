"""A knob's control, which follows from the kind of values that it takes."""

import threading
from collections.abc import Callable
from typing import Any

import ipywidgets as widgets

from workbench.knobs.knob import Knob
from workbench.knobs.values import Count, OneOf, Text, parse, same
from workbench.views.panel.parts import set_visible

COUNTS = ("auto", 1, 2, 4, 8, 16, 32)
WORDS = {None: "default", False: "off", True: "on"}
OnChange = Callable[[Any], None]


class Control:
    """Base of a knob's controls. `show` sets the display, and does not count as a click."""

    def __init__(self, on_change: OnChange, *parts: widgets.Widget) -> None:
        self.parts, self._on_change = parts, on_change
        self._showing: threading.Thread | None = None  # a click may come on another meanwhile
        for part in parts:
            part.observe(self._changed, "value")

    def show(self, value: Any, disabled: bool) -> None:
        self._showing = threading.current_thread()
        try:
            self._display(value)
        finally:
            self._showing = None
        for part in self.parts:
            part.disabled = disabled

    def _changed(self, change: Any) -> None:
        if self._showing is not threading.current_thread():
            self._on_change(self._read(change.owner))

    def _display(self, value: Any) -> None:
        self.parts[0].value = value

    def _read(self, touched: widgets.Widget) -> Any:
        return touched.value


class Menu(Control):
    """A drop-down menu of values, held by index, since a Dropdown takes None for no choice."""

    def __init__(
        self, name: str, choices: tuple[Any, ...], on_change: OnChange, *beside: widgets.Widget
    ) -> None:
        self._choices = list(choices)
        self._menu = widgets.Dropdown(options=self._labels(), description=name)
        super().__init__(on_change, *beside, self._menu)

    def _labels(self) -> list[tuple[str, int]]:
        names = (WORDS[c] if isinstance(c, bool | None) else str(c) for c in self._choices)
        return [(name, index) for index, name in enumerate(names)]

    def _display(self, value: Any) -> None:
        # A script's own value may be one that the knob does not offer.
        if not any(same(value, choice) for choice in self._choices):
            self._choices.append(value)
            self._menu.options = self._labels()
        self._menu.value = next(i for i, c in enumerate(self._choices) if same(value, c))

    def _read(self, touched: widgets.Widget) -> Any:
        return self._choices[touched.value]


class Switch(Menu):
    """A tick box, with a menu where "on" can mean several things.

    The box's True is read as index 1, the first way to be on.
    """

    def __init__(self, name: str, choices: tuple[Any, ...], on_change: OnChange) -> None:
        self._box = widgets.Checkbox(description=name, indent=False)
        # The first choice may be refused, as a cache in memory can, so the others must be in reach.
        self._always_shown = choices is not COUNTS
        super().__init__(f"{name} value", (False, *choices), on_change, self._box)
        self._menu.add_class("wb-detail")

    def _display(self, value: Any) -> None:
        self._box.value = value is not False
        set_visible(self._menu, self._choices[2:] and (self._always_shown or value is not False))
        super()._display(value)


class Field(Control):
    """Typed text, read as a Python value. An IntText would read an empty field as 0."""

    def __init__(self, knob: Knob, on_change: OnChange) -> None:
        self._values = knob.values
        super().__init__(on_change, widgets.Text(description=knob.name, continuous_update=False))

    def _display(self, value: Any) -> None:
        self.parts[0].value = str(value) if isinstance(self._values, Text) else repr(value)

    def _read(self, touched: widgets.Widget) -> Any:
        return parse(touched.value, self._values)


def control_for(knob: Knob, on_change: OnChange) -> Control:
    values = knob.values
    if isinstance(values, Count):
        return Switch(knob.name, COUNTS, on_change)
    if isinstance(values, OneOf):
        if values.options[0] is False:
            return Switch(knob.name, values.options[1:], on_change)
        return Menu(knob.name, values.options, on_change)
    return Field(knob, on_change)
