"""The tabs under the verdict. Each is drawn when it is in view, since charts take a while."""

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ipywidgets as widgets

from workbench.common.interpreter import find_interpreter
from workbench.errors import WorkbenchError
from workbench.measure import sentences
from workbench.measure.results import Comparison
from workbench.views.hosts import caveat
from workbench.views.html.markup import history as history_table
from workbench.views.panel import markup
from workbench.views.panel.parts import button, close_all, set_visible, styled, toolbar
from workbench.views.panel.snapshot import PanelState

TITLES = (
    "Overview", "Result", "Code", "Diagnosis", "Timeline", "Utilisation", "Studies", "Inference",
    "Doctor",
)  # fmt: skip
OF_THE_JOB = ("Result", "Diagnosis", "Timeline", "Utilisation")


class Tabs:
    def __init__(
        self,
        own_pages: Mapping[str, Any],
        aside: Callable[[Callable[[], None]], None],
        python: str,
    ) -> None:
        """Build the tabs. Each of `own_pages` has a `root`, and draws itself in `show`."""
        self._own_pages, self._aside, self._python = own_pages, aside, python
        self._pages = {title: widgets.HTML() for title in (*OF_THE_JOB, "Doctor")}
        self._drawing = threading.RLock()
        self._now: PanelState | None = None
        self._fresh: Comparison | None = None
        self._drawn: dict[str, tuple[object, ...]] = {}
        self._caption = styled(widgets.HTML(), "wb-caption")
        self._history, self._remarks, self._link = widgets.HTML(), widgets.HTML(), widgets.HTML()
        self._progress = widgets.HTML()
        self._tensorboard = button("Open in TensorBoard", lambda: aside(self._open_tensorboard))
        below = {
            "Result": [self._history, self._progress, self._remarks],
            "Timeline": [toolbar(self._tensorboard, self._link)],
        }
        pages = {"Doctor": self._pages["Doctor"]}
        pages |= {title: page.root for title, page in own_pages.items()}
        for title in OF_THE_JOB:
            pages[title] = widgets.VBox([self._caption, self._pages[title], *below.get(title, ())])
        self._every_page = pages
        self._titles: list[str] = []
        self._tab = widgets.Tab()
        self.on_select: Callable[[], None] = self._draw
        self.root = styled(widgets.VBox([self._tab]), "wb-pages")

    def close(self) -> None:
        for page in self._every_page.values():
            close_all(page)

    def show(self, now: PanelState, fresh: Comparison | None = None) -> None:
        """Draw this state. `fresh` is a toggle with a verdict, which is still being profiled."""
        with self._drawing:
            if self._now and now.run is not self._now.run:
                self._link.value = ""
            self._now, self._fresh = now, fresh
            self._history.value = history_table(now.study.history)
            profile = now.run and now.run.profile
            trace = profile and profile.trace_file
            set_visible(self._tensorboard, trace and trace.exists())
            self._add(_titles_for(now))
            self._draw()

    def label(self, now: PanelState, running: str | None) -> None:
        """Say which knobs the charts belong to."""
        text = "The job as it starts"
        if now.standing and now.standing.is_of_versions:
            text = "The job as you have it now"
        elif now.standing:
            text = f"The job after the toggle of {sentences.subject(now.standing.changes)}"
        self._caption.value = markup.faint(f"{text}, still without {running}" if running else text)
        if running and self._fresh:
            self._caption.value = markup.faint(f"{running} is being profiled")
        if now.overview.edited:
            self._caption.value = markup.before_edit()
        (self.root.add_class if now.overview.edited else self.root.remove_class)("wb-old")

    def select(self, title: str) -> None:
        with self._drawing:
            self._add([title], chosen=title)
            self._draw()

    def back_to_results(self) -> None:
        if self._title in ("Overview", "Studies", "Inference", "Doctor"):
            self.select("Result")

    @property
    def _title(self) -> str:
        return self._titles[self._tab.selected_index or 0]

    def _add(self, titles: Sequence[str], chosen: str = "") -> None:
        """Show these tabs too. None is taken away again, since the user may be reading it."""
        shown = [title for title in TITLES if title in titles or title in self._titles]
        chosen = chosen or (self._title if self._titles else shown[0])
        if shown == self._titles:
            self._tab.selected_index = shown.index(chosen)
            return
        # A new widget, since a browser mixes up the titles of one whose children change.
        earlier, tab = self._tab, widgets.Tab([self._every_page[title] for title in shown])
        for index, title in enumerate(shown):
            tab.set_title(index, title)
        tab.selected_index = shown.index(chosen)
        tab.observe(lambda _: self.on_select(), "selected_index")
        self._titles, self._tab = shown, styled(tab, "wb-tabs")
        self.root.children = [tab]
        earlier.layout.close()
        earlier.close()

    def _draw(self) -> None:
        with self._drawing:
            if not ((now := self._now) and self._titles):
                return
            title = self._title
            if title == "Doctor":
                if not self._pages[title].value:
                    self._pages[title].value = markup.faint("Checking this machine…")
                    self._aside(self._examine)
            elif title in self._own_pages:
                self._own_pages[title].show(now)
            elif title == "Result":
                self._draw_result(now)
            elif self._fresh:
                self._redraw(title, self._pages[title], (self._fresh,), str)
            else:
                shown = (now.run, now.before)
                self._redraw(title, self._pages[title], shown, lambda: _profile_page(title, now))

    def _draw_result(self, now: PanelState) -> None:
        result = self._fresh or now.standing
        run = self._fresh.after if self._fresh else now.run
        self._redraw(
            "Result",
            self._pages["Result"],
            (result, run),
            lambda: _result_page(result, now) + markup.all_warnings(run, result),
        )
        self._remarks.value = markup.remarks(run, result)
        if not self._fresh:  # it would be drawn twice
            history = now.study.history
            shown = (*history, *map(str, history.since_start()))
            self._redraw("history", self._progress, shown, lambda: _history_chart(now))

    def _redraw(
        self, name: str, page: widgets.HTML, shown: tuple[object, ...], draw: Callable[[], str]
    ) -> None:
        identity = tuple(each if isinstance(each, str) else id(each) for each in shown)
        if self._drawn.get(name, (None,))[0] != identity:
            self._drawn[name] = (identity, shown)  # which keeps the ids from being reused
            page.value = draw()

    def _examine(self) -> None:
        from workbench.diagnostics.doctor import examine
        from workbench.views.html.results import checkup_html

        checkup = examine(python=find_interpreter(self._python))
        self._pages["Doctor"].value = markup.focusable(checkup_html(checkup))

    def _open_tensorboard(self) -> None:
        from workbench.views.tensorboard import open_tensorboard

        profile = self._now and self._now.run and self._now.run.profile
        if not (profile and profile.trace_file):
            return
        self._link.value = markup.faint("Starting TensorBoard…")
        try:
            address = open_tensorboard(profile.trace_file)
            # A link, since browsers block a window that a click did not open directly.
            self._link.value = markup.link(address, "Show this run in TensorBoard")
            if remark := caveat(address):
                self._link.value += f" {markup.faint(remark)}"
        except WorkbenchError as error:
            self._link.value = markup.faint(str(error))


def _titles_for(now: PanelState) -> list[str]:
    """Return the tabs that have something to show for this job."""
    lacking = {"Overview"}
    if now.overview.is_program:
        profile = now.run.profile if now.run else None
        has = {
            "Result": now.last,
            "Diagnosis": profile and profile.diagnosis,
            "Timeline": profile and profile.timeline,
            "Utilisation": profile and profile.samples,
        }
        lacking = {title for title, content in has.items() if not content}
    if "inference" in now.overview.refusals:
        lacking.add("Inference")
    return [title for title in TITLES if title not in lacking]


# These import the charts only when there is one to draw, so the panel appears before matplotlib.


def _result_page(result: Comparison | None, now: PanelState) -> str:
    drawn = result if result and result.pairs and result.speedup else now.run
    if drawn is None:
        return markup.faint("Nothing has been measured with these knobs yet.")
    from workbench.views.charts.chart import to_svg

    description = f"Throughput and utilisation. {str(drawn).splitlines()[0]}"
    return markup.focusable(to_svg(drawn.plot(), description))


def _history_chart(now: PanelState) -> str:
    if len(now.study.history) < 2:
        return ""
    from workbench.views.charts.chart import to_svg
    from workbench.views.charts.history import history_figure

    figure = history_figure(now.study.history)
    return to_svg(figure, "Speed-up and utilisation across the toggles")


def _profile_page(title: str, now: PanelState) -> str:
    if not now.run:
        return markup.faint("These knobs have not been profiled yet.")
    from workbench.views.html.profile import run_sections

    return markup.focusable(run_sections(now.run, now.before)[title]())
