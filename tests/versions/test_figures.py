"""The interval, the lines, the gate and the Markdown, on made-up runs."""

import html
import math
import random
import re
from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from workbench.diagnostics.program_time import Line, ProgramTime
from workbench.equivalence.findings import Equivalence
from workbench.measure.history import gains_since_start
from workbench.measure.results import Comparison, Run
from workbench.measure.speedup import stall_share
from workbench.measure.version_gain import IN_TURNS, Round, VersionGain
from workbench.outline import parts
from workbench.outline.whole_run import Activity, Count, Event, Timesheet
from workbench.studies.gate import Gate
from workbench.studies.versions.lines import line_changes
from workbench.studies.versions.result import VersionComparison
from workbench.views import markdown

SECONDS = st.floats(0.5, 500)
LINES = (Line("train.py", 1, 1.0),)


def timed(text, *seconds, counts=()):
    """A run that spends these seconds on the lines of this text."""
    lines = text.split("\n")
    program = SimpleNamespace(
        request=SimpleNamespace(script=SimpleNamespace(written={"train.py": text})),
        locate=lambda file, line: (file, line, lines[line - 1]),
        import_line=(("train.py", 1),),
        loops=(),
    )
    spent = {Activity((("train.py", n),), parts.STEPS): s for n, s in enumerate(seconds, 1) if s}
    return ProgramTime(Timesheet(spent, {Count(Event.STRETCH): 2, **dict(counts)}, 0, 0), program)


@given(st.lists(st.tuples(SECONDS, SECONDS), min_size=1, max_size=5))
def test_swapping_the_versions_inverts_the_gain(pairs):
    rounds = [Round(timed("a", old), timed("a", new)) for old, new in pairs]
    gain, back = VersionGain.of(rounds), VersionGain.of([Round(*x[::-1]) for x in rounds])
    assert gain.low < gain.speedup < gain.high
    assert (back.speedup, back.low) == pytest.approx((1 / gain.speedup, 1 / gain.high))


@pytest.mark.parametrize(
    ("truth", "verdict", "least", "most"), [(1, "", 0, 0.04), (0.85, "slower", 0.99, 1)]
)
def test_rounds_that_stop_at_a_verdict_are_seldom_wrong(truth, verdict, least, most):
    rng, verdicts = random.Random(0), []
    for _ in range(1000):
        rounds = []
        while len(rounds) < 4 and (not rounds or VersionGain.of(rounds).verdict == "unresolved"):
            old = 10 * truth * math.exp(rng.gauss(0, IN_TURNS))
            rounds.append(Round(timed("a", old), timed("a", 10)))
        verdicts.append(VersionGain.of(rounds).verdict)
    share = sum(x == verdict if verdict else x in ("faster", "slower") for x in verdicts) / 1000
    assert least <= share <= most


def stalling(steps, stalls, ages):
    time = timed("fit()", steps, counts={Count(Event.ITERATOR_AGE): ages})
    seconds = {**time.sheet.seconds, Activity((), parts.STALLS): stalls}
    return replace(time, sheet=replace(time.sheet, seconds=seconds))


def test_stalls_that_pauses_have_lengthened_are_scaled_back():
    assert stall_share([stalling(10, stalls=4, ages=10)]) == pytest.approx(0.2)


def test_a_stall_that_a_projection_repeats_does_not_turn_a_gain_into_a_loss():
    old, new = stalling(47, stalls=6, ages=148), stalling(29, stalls=137, ages=309)
    share = stall_share([old, new])
    assert old.with_luck({}, share).total / new.with_luck({}, share).total == pytest.approx(47 / 29)


def test_time_follows_lines_that_have_moved_or_been_rewritten():
    old = timed("load()\nslow()\nfit()\nplot()\nsave()", 3, 9, 20, 4, 1)
    new = timed("# note\nload()\nquick()\nquicker()\nfit()\nsave()", 0, 3.1, 0.5, 1, 26, 1)
    found = [(x.place, x.text, x.before, x.after) for x in line_changes(old, new)]
    assert found == [
        ("train.py:4", "quicker()", 9, 1.5),
        ("train.py:5", "fit()", 20, 26),
        ("formerly train.py:4", "plot()", 4, 0),
    ]


@given(st.lists(SECONDS, min_size=1, max_size=8), st.randoms(use_true_random=False))
def test_lines_that_only_move_win_nothing(seconds, rng):
    rows = [(f"step{n}()", each) for n, each in enumerate(seconds)]
    sides = [list(zip(*each, strict=True)) for each in (rows, rng.sample(rows, len(rows)))]
    assert line_changes(*(timed("\n".join(texts), *spent) for texts, spent in sides)) == ()


def compared(speedup, width, verdict=None, training="same", kind=VersionComparison, **more):
    gain = VersionGain(speedup, speedup / width, speedup * width)
    before, after = (Run({}, run_seconds=s, lines=LINES) for s in (10, 10 / speedup))
    figures = {"run_speedup": speedup, "run_low": gain.low, "run_high": gain.high, "pairs": 6}
    changes = {"against": ("HEAD", "train.py")} if kind is VersionComparison else {"xla": (0, 1)}
    fields = {"changes": changes, "equivalence": Equivalence(training), **figures, **more}
    return kind(before, after, verdict or gain.verdict, speedup, gain.low, gain.high, **fields)


@given(
    st.floats(0.5, 1.5),
    st.floats(1.001, 1.3),
    st.floats(0, 30),
    st.sampled_from([None, "unresolved"]),
    st.sampled_from(["same", "differs", "unchecked"]),
    st.booleans(),
    st.sampled_from([Comparison, VersionComparison]),
)
def test_a_gates_sentences_agree(speedup, width, percent, verdict, training, strict, kind):
    gate = Gate(compared(speedup, width, verdict, training, kind), percent, strict)
    text, result = str(gate), gate.comparison
    is_too_slow = "speed is established" in text
    assert is_too_slow == (result.run_high < 1 - percent / 100 and result.verdict != "unresolved")
    assert not (is_too_slow and ("unresolved" in text or "faster" in text))
    assert gate.failed == ("gate fails" in text) == (is_too_slow or (strict and training != "same"))


def test_the_total_goes_on_across_edits_and_is_unknown_after_one_without_figures():
    def row(old, new, result, **changes):
        sides = replace(result.before, source=old), replace(result.after, source=new)
        return replace(result, before=sides[0], after=sides[1], changes=changes)

    first = row("a", "b", compared(3.5, 1.05), edit=(None, "train.py"))
    second = row("b", "c", compared(0.4, 1.05), edit=(None, "train.py"))
    blank = row("c", "d", VersionComparison(Run({}), Run({}), "failed"), edit=(None, "train.py"))
    gains = gains_since_start([first, second, blank])
    assert [str(gain) for gain in gains] == ["3.5x (3.3 to 3.7)", "about 1.40x", "not measured"]
    total = row("a", "c", compared(1.29, 1.05), against=("the start", "train.py"))
    assert gains_since_start([first, second], [total])[-1].speedup == 1.29


MARKUP = st.text("ab 1.-+=*_`~|\\[]()<>!#&;@$:\n", min_size=1).filter(str.strip)


@given(MARKUP)
def test_the_users_text_stays_text_in_markdown(words):
    render, line = MarkdownIt().enable(["table", "strikethrough"]).render, " ".join(words.split())

    def shown(source):
        page = render(source).replace("\N{WORD JOINER}", "").replace("\n", "")
        return re.findall(r"<(\w+)", page), html.unescape(re.sub("<[^>]*>", "", page))

    assert shown(f"- {markdown.text(words)}") == (["ul", "li"], line)
    table = f"| {markdown.text(words)} | {markdown._code(words)} |\n| --- | --- |"
    assert shown(table) == (["table", "thead", "tr", "th", "th", "code"], line * 2)
    assert shown(markdown.fenced(words, "diff")) == (["pre", "code"], words.replace("\n", ""))
    assert not re.search(r"[@#]\w", markdown.text(words).replace("#a", "").replace("#b", ""))
