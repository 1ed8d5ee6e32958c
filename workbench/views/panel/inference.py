"""The panel's Inference tab. Each change of a control adds one variant to its table."""

import functools
import itertools
import operator
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ipywidgets as widgets

from workbench.common.interpreter import find_interpreter
from workbench.errors import WorkbenchError
from workbench.jobs.overview import KnobState
from workbench.knobs.inference import INFERENCE, accept_variant, offered_runtimes, variant_name
from workbench.knobs.values import OneOf
from workbench.studies.inference.result import Inference
from workbench.views.html.markup import code
from workbench.views.panel import markup
from workbench.views.panel.checklist import KnobRow
from workbench.views.panel.parts import (
    COMPACT,
    button,
    result_page,
    set_options,
    set_visible,
    styled,
    toolbar,
)
from workbench.views.panel.snapshot import PanelState

if TYPE_CHECKING:
    from workbench.bench import Workbench

NOTHING_YET = (
    "Change a control, or try them all. A model that the job builds anew is trained briefly first."
)


class InferencePage:
    def __init__(
        self,
        bench: "Workbench",
        start: Callable[[str, Callable[[], str]], None],
        refuse: Callable[[WorkbenchError], None],
    ) -> None:
        self._bench, self._start, self._refuse = bench, start, refuse
        self._options = accept_variant({})
        self._now: PanelState | None = None
        self._tables: list[Inference] = []
        self._drawn: Inference | None = None
        runtimes = OneOf(offered_runtimes(find_interpreter(bench.python)))
        self._knobs = [
            replace(knob, values=runtimes) if knob.name == "runtime" else knob
            for knob in INFERENCE
            if knob.name != "model"
        ]
        self._rows = [KnobRow(knob, self._change) for knob in self._knobs]
        self._batch = widgets.BoundedIntText(32, min=1, max=4096, description="At batch", **COMPACT)
        self._table = widgets.Dropdown(description="Show", **COMPACT)
        self._table.observe(lambda _: self._draw(), "value")
        self._choice = widgets.Dropdown(description="Variant", **COMPACT)
        self._label, self._page, self._saved = widgets.HTML(), widgets.HTML(), widgets.HTML()
        self._saving = toolbar(
            self._choice, button("Save", self._save, "Write this variant's file")
        )
        actions = toolbar(
            button("Try all", functools.partial(self._measure, None)),
            button("Other models", functools.partial(self._measure, "models")),
            self._batch,
        )
        knobs = styled(widgets.Box([row.root for row in self._rows]), "wb-variant")
        self._controls = widgets.VBox([knobs, actions])
        self.root = widgets.VBox(
            [self._controls, self._table, self._saving, self._label, self._page, self._saved]
        )
        self._show_options()

    def show(self, now: PanelState) -> None:
        self._now, refusal = now, now.overview.refusals.get("inference")
        set_visible(self._controls, not refusal)
        tables = _tables(now)
        same = len(tables) == len(self._tables) and all(map(operator.is_, tables, self._tables))
        self._tables = tables
        names = [(f"{len(tables) - i}. {_name(table, now)}", i) for i, table in enumerate(tables)]
        set_options(self._table, names, self._table.value if same else 0)
        set_visible(self._table, len(tables) > 1)
        if not tables:
            self._page.value = markup.faint(refusal or NOTHING_YET)
            set_visible(self._saving, False)
        self._draw()

    def _draw(self) -> None:
        if not self._now or self._table.value is None:
            return
        table = self._tables[self._table.value]
        self._label.value = markup.outdated(self._now.changed_since(table))
        if table is not self._drawn:
            self._drawn, self._page.value, self._saved.value = table, result_page(table), ""
            names = [variant.name for variant in table.measured]
            own = variant_name(self._options)
            untouched = names and (own not in names or self._options == accept_variant({}))
            chosen = table.fastest().name if untouched else own
            set_options(self._choice, [(name, name) for name in names], chosen)
            set_visible(self._saving, names)

    def _change(self, name: str, value: Any) -> None:
        wanted = self._options | {name: value}
        if name == "quantize" and value:
            wanted["runtime"] = "litert"
        elif wanted["runtime"] != "litert":
            wanted["quantize"] = False
        try:
            options = self._options = accept_variant(wanted)
        except WorkbenchError as error:
            return self._refuse(error)
        finally:
            self._show_options()
        chosen, size = variant_name(options), self._batch.value

        def measure() -> str:
            result = self._bench.inference([options], batch_size=size, add=True)
            own = [variant for variant in result.measured if variant.name == chosen]
            return f"{own[0]}." if own else f"{chosen}: not measured. {result.error or ''}"

        self._start(f"Measuring {chosen}", measure)

    def _measure(self, variants: str | None) -> None:
        size = self._batch.value
        self._start(
            "Measuring other models" if variants else "Measuring variants",
            lambda: self._bench.inference(variants, batch_size=size, add=True).headline,
        )

    def _show_options(self) -> None:
        for knob, row in zip(self._knobs, self._rows, strict=True):
            value = self._options[knob.name]
            row.show(KnobState(knob, value, None, None), value)

    def _save(self) -> None:
        table, variant = self._drawn, self._choice.value

        def save() -> str:
            assert table
            file = table.save(_free_name(), variant)
            lines = file.with_name(f"{file.stem}_predict.py")
            self._saved.value = code(lines.read_text("utf-8"))
            return f"Saved {file.name} and {lines.name} in {file.parent}: the variant {variant}."

        self._start(f"Saving {variant}", save)


def _free_name() -> str:
    """Return a name that no file here has, as the job's own model is often model.keras."""
    names = itertools.chain(["model"], (f"model_{number}" for number in itertools.count(2)))
    return next(n for n in names if not [*Path().glob(f"{n}.*"), *Path().glob(f"{n}_predict.py")])


def _tables(now: PanelState) -> list[Inference]:
    """Return the inference results, the newest first.

    One is left out only if a later one of its kind has all its variants.
    """
    kept: list[tuple[Inference, str, set[str]]] = []
    for result in reversed(now.study.results):
        if isinstance(result, Inference) and (result.measured or not kept):
            name, variants = _name(result, now), {variant.name for variant in result.measured}
            if not any(name == other and variants <= theirs for _, other, theirs in kept):
                kept.append((result, name, variants))
    return [result for result, _, _ in kept]


def _name(table: Inference, now: PanelState) -> str:
    if not table.measured:
        return "Nothing measured"
    others = any(variant.options["model"] for variant in table.variants)
    name = f"{'Other models' if others else 'Variants'} at batch {table.batch_size}"
    then = ", ".join(f"{knob}={old!r}" for knob, (old, _) in now.changed_since(table).items())
    return f"{name}, with {then}" if then else name
