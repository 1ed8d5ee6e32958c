"""The panel's first tab for a program: where its time goes, and what to try at each line."""

from collections.abc import Callable
from typing import Any

import ipywidgets as widgets
from markupsafe import Markup

from workbench.diagnostics.suggestions import Suggestion
from workbench.knobs.checklist import any_changes_learning
from workbench.measure import sentences
from workbench.measure.results import Run
from workbench.views.html.markup import warnings
from workbench.views.html.overview import line_html, time_bar
from workbench.views.panel import markup
from workbench.views.panel.parts import button, close_all, styled
from workbench.views.panel.snapshot import PanelState

ON_A_COPY = "Try and Tune work on a copy."
NOT_YET = "Where the time goes appears here, once the program has been run with these knobs."


class OverviewPage:
    def __init__(self, want: Callable[[str, Any], None]) -> None:
        self._want = want
        self._drawn: tuple[Run | None, bool] | None = None
        self.root = styled(widgets.VBox(), "wb-overview")

    def show(self, now: PanelState) -> None:
        is_old = bool(now.overview.edited)
        if self._drawn and self._drawn[0] is now.run and self._drawn[1] == is_old:
            return
        self._drawn, earlier = (now.run, is_old), self.root.children
        self.root.children = self._parts(now)
        for widget in earlier:
            close_all(widget)

    def _parts(self, now: PanelState) -> list[widgets.Widget]:
        if not (run := now.run) or not run.lines:
            return [widgets.HTML(markup.faint(NOT_YET))]
        old = markup.before_edit() if now.overview.edited else Markup()
        top = Markup("<p><b>{}</b> {}</p>").format(
            sentences.of_program(run), markup.faint(ON_A_COPY)
        )
        parts = [widgets.HTML(old + top + time_bar(run))]
        advice, explained = {each.knob: each for each in now.suggestions}, set()
        for line in run.lines[: sentences.LINES_SHOWN]:
            parts.append(widgets.HTML(line_html(line, run)))
            for name in filter(advice.__contains__, line.knobs):
                parts.append(self._offer(advice[name], name not in explained))
                explained.add(name)
        return [*parts, widgets.HTML(warnings(run.warnings) + markup.remarks(run, None))]

    def _offer(self, advice: Suggestion, with_reason: bool) -> widgets.Widget:
        label = f"Try {markup.action_of(advice)}"
        trying = button(label, lambda: self._want(advice.knob, advice.value))
        texts = [f"Probably {advice.gain}.", advice.reason] if advice.gain else [advice.reason]
        if any_changes_learning([advice.knob]):
            texts.append("It may change your results.")
        reason = widgets.HTML(markup.faint(" ".join(texts) if with_reason else ""))
        return styled(widgets.HBox([trying, reason]), "wb-try")
