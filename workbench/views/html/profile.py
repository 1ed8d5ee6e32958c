"""A profile as HTML: three sections for the panel's tabs, or one output for a notebook."""

from collections.abc import Callable
from dataclasses import replace

from markupsafe import Markup

from workbench.common.masking import masked
from workbench.diagnostics.operations import largest_changes
from workbench.diagnostics.report import Profile
from workbench.diagnostics.spans import Spans
from workbench.diagnostics.trace import Timeline
from workbench.measure.results import Run
from workbench.outline.parts import INPUT, STEPS, is_in_epochs
from workbench.views.charts.breakdown import breakdown_figure
from workbench.views.charts.chart import to_svg
from workbench.views.charts.diagnosis import diagnosis_figure
from workbench.views.charts.timeline import mean_step_shown, timeline_figure
from workbench.views.charts.utilisation import utilisation_figure
from workbench.views.html.markup import block, heading, joined, note, table, warnings

ROWS = 8
AS_TRACED = "Tracing slows a job, so these steps can be longer than the measured ones."
RESCALED = (
    "The two were traced at different moments, and tracing slows a job. So their steps and "
    "operations are scaled to the step times that the verdict rests on."
)
NOT_SAVED = "A saved study keeps no {}. The job has to be diagnosed again for that."
NOT_TRACED = "no steps were traced, as when many run in each call (steps_per_execution)"


def run_sections(after: Run, before: Run | None = None) -> dict[str, Callable[[], Markup]]:
    """Return `profile_sections`, plus what only a whole run has.

    `after` must have a profile, and `before` be the other side of the same comparison.
    """
    assert after.profile
    profile, earlier = after.profile, before.profile if before else None

    def diagnosis() -> Markup:
        # Without a second side, a program's overview has this already.
        parts = breakdown_figure(after, before) if before or not after.lines else None
        figure = to_svg(parts, "Where the run's time goes")
        top = block(figure, warnings(after.warnings))
        return top + _diagnosis(profile, earlier)

    def timeline() -> Markup:
        old, new = before and _as_timed(before), _as_timed(after)
        return _timeline(new, old, RESCALED) if old and new else _timeline(profile, None)

    return {**profile_sections(profile), "Diagnosis": diagnosis, "Timeline": timeline}


def _as_timed(run: Run) -> Profile | None:
    """Return the run's profile, scaled so that a step lasts as long as in the comparison."""
    profile = run.profile
    if not (profile and profile.timeline and (then := profile.evidence)):
        return None
    if not (then.step_seconds and then.examples_per_second and run.examples_per_second):
        return None
    step = then.step_seconds * then.examples_per_second / run.examples_per_second
    whole = run.breakdown or {}  # its throughput is that of whole epochs
    if stepping := whole.get(STEPS, 0) + whole.get(INPUT, 0):
        step *= stepping / sum(seconds for part, seconds in whole.items() if is_in_epochs(part))
    traced = profile.timeline
    factor = step / mean_step_shown(traced)

    def scaled(spans: Spans) -> Spans:
        return tuple((start * factor, end * factor) for start, end in spans)

    lanes = map(scaled, (traced.steps, traced.pipeline, traced.input_wait, traced.host))
    steps, pipeline, waits, host = lanes
    devices = {name: scaled(spans) for name, spans in traced.devices.items()}
    return replace(
        profile,
        timeline=Timeline(steps, pipeline, waits, host, devices),
        operations=tuple(replace(o, seconds=o.seconds * factor) for o in profile.operations),
    )


def profile_sections(
    after: Profile, before: Profile | None = None
) -> dict[str, Callable[[], Markup]]:
    """Each section's title, and a function that builds it, since drawing takes a while."""
    return {
        "Diagnosis": lambda: _diagnosis(after, before),
        "Timeline": lambda: _timeline(after, before),
        "Utilisation": lambda: _utilisation(after),
    }


def profile_html(profile: Profile) -> Markup:
    """The sections that have something to show, one below the other."""
    sections = profile_sections(masked(profile))
    shown = {
        "Diagnosis": profile.diagnosis,
        "Timeline": profile.timeline,
        "Utilisation": profile.samples or profile.figures() or not profile.diagnosis,
    }
    return joined(build() for title, build in sections.items() if shown[title])


def _diagnosis(after: Profile, before: Profile | None) -> Markup:
    if not (diagnosis := after.diagnosis):
        return block(note(f"There is no diagnosis: {NOT_TRACED}."))
    parts = [heading(diagnosis.summary), to_svg(diagnosis_figure(after, before), diagnosis.summary)]
    rows = [
        (
            f"{advice.knob}={advice.value!r}",
            advice.reason,
            advice.gain or "try it to see",
        )
        for advice in diagnosis.suggestions
    ]
    if rows:
        parts.append(table(("Try next", "Why", "Gain"), rows, numbers_from=2))
    else:
        parts.append(note("No knob that is still off is likely to help this job."))
    if diagnosis.by_hand:
        parts.append(note(f"To change by hand: {diagnosis.by_hand}"))
    return block(*parts, *map(note, filter(None, [after.hardware_estimate(), *after.notes])))


def _timeline(after: Profile, before: Profile | None, caveat: str = AS_TRACED) -> Markup:
    figure = timeline_figure(after, before)
    if figure is None:
        was_traced = after.trace_file and not after.is_whole
        why = NOT_SAVED.format("timeline") if was_traced else f"There is no timeline: {NOT_TRACED}."
        return block(note(why))
    parts = [
        to_svg(figure, "Input, host and device activity over a few steps"),
        note(caveat),
    ]
    if after.operations:
        rows = [
            (
                operation.kind,
                operation.layer + (f" ({operation.layer_class})" if operation.layer_class else ""),
                f"{operation.seconds * 1000:.2f}",
                f"{operation.share:.0%}",
            )
            for operation in after.operations[:ROWS]
        ]
        parts += [
            heading("Top operations"),
            table(("Operation", "Layer", "ms a step", "Share"), rows, 2),
        ]
    if before and before.operations and after.operations:
        rows = [
            (kind, f"{old * 1000:.2f}", f"{new * 1000:.2f}", f"{(new - old) * 1000:+.2f}")
            for kind, old, new in largest_changes(before.operations, after.operations)[: ROWS // 2]
        ]
        columns = ("Operation", "ms before", "ms after", "Change")
        parts += [heading("Changed most"), table(columns, rows, 1)]
    if after.share_in_16_bits is None:
        return block(*parts)
    if before and before.share_in_16_bits is not None:
        shares = f"{before.share_in_16_bits:.1%} before, {after.share_in_16_bits:.1%} after"
        parts.append(note(f"Compute in 16 bits: {shares}."))
    else:
        parts.append(note(f"Compute in 16 bits: {after.share_in_16_bits:.1%}."))
    return block(*parts)


def _utilisation(profile: Profile) -> Markup:
    figure = utilisation_figure(profile)
    figures = profile.figures()
    parts = [*map(heading, figures[:1]), note(" ".join(figures[1:]))]
    parts.append(to_svg(figure, "GPU and host counters over time"))
    if figure is None:
        unread = "No counters were read, since the run was too short or was stopped."
        parts.append(note(unread if profile.is_whole else NOT_SAVED.format("readings over time")))
    elif profile.samples and not profile.samples.gpus:
        parts.append(note("There are no GPU counters: the job used no GPU, or NVML found none."))
    elif profile.diagnosis:
        parts.append(note("Like nvidia-smi, this counts the GPU as busy while any kernel runs."))
    return block(*parts, *map(note, () if profile.diagnosis else profile.notes))
