"""Inserts, moves and removes the stages of the user's pipelines."""

import ast
import textwrap
from dataclasses import dataclass
from typing import Any

from workbench.edit.arguments import written
from workbench.edit.parsed import LOOPS, ParsedFile, callee, names_in
from workbench.edit.patch import Patch, Patches
from workbench.outline.code import Obstacle
from workbench.outline.job import JobFacts, PipelineFacts
from workbench.outline.stages import AUTOTUNE, EVERY_ELEMENT, NOT_TF_DATA, UNTAKEN, Pipeline, Stage

_WRAPPERS = ("enumerate", "tqdm", "iter", "zip")  # around what a loop iterates over
_SOURCES = ("from_tensor_slices", "from_tensors", "from_generator", "list_files", "range", "zip")


@dataclass(frozen=True)
class Gap:
    """New and moved stages, between two that stay."""

    previous: Stage
    stages: Pipeline
    next: Stage | None


def same(a: Stage | None, b: Stage | None) -> bool:
    """Tell whether one call of the user's made both."""
    return bool(a and b and a.site and (a.site, a.kind) == (b.site, b.kind))


class PipelineEditor:
    """Edits one pipeline. A call that also makes the other one is edited only if both agree."""

    def __init__(
        self,
        patches: Patches,
        job: JobFacts,
        training: bool,
        changes: list[tuple[Pipeline, Pipeline]],
    ) -> None:
        self._patches, self._job, self._training = patches, job, training
        self._pipeline: PipelineFacts = job.train if training else job.validation
        (self._old, self._new), (self._other, other_new) = changes if training else changes[::-1]
        self._other_gaps = _gaps(self._other, other_new)

    def edit(self, ending: str = "") -> None:
        """Make the edits. `ending` is code to chain on where the pipeline is used."""
        for stage in self._old[1:]:
            if not any(same(stage, each) or stage == each for each in self._new):
                self._remove(stage)
        last: list[Stage] = []
        for gap in _gaps(self._old, self._new):
            waiting = self._after_previous(gap)
            if waiting and gap.next:
                self._ahead_of_next(gap, waiting)
            elif waiting:
                last = waiting
        if last or ending:
            self._at_use(last, ending)

    def use(self) -> tuple[Patch, Any]:
        """Return the expression that hands the pipeline to `fit`, or to the loop."""
        fit, site = self._job.fit, self._pipeline.loop
        advice = (
            "Pass the data directly here, as a variable, so that a tf.data operation can be added "
            "to it."
        )
        node: Any = None
        if fit:
            patch, call = self._patches.call(fit.site, fit.name, advice)
            node, site = written(call, fit, "x" if self._training else "validation_data"), fit.site
        elif site:
            patch = self._patches[site.file]
            loops = [x for x in patch.source.nodes if isinstance(x, ast.For)]
            node = next((x.iter for x in loops if x.lineno <= site.line <= x.iter.end_lineno), None)  # type: ignore[operator]
            node = node or patch.source.call_at(site, "iter")
            while callee(node) in _WRAPPERS and len(node.args) == 1:
                node = node.args[0]
            node = node.func.value if callee(node) == "as_numpy_iterator" else node
            node = None if callee(node) in _WRAPPERS else node
        if site is None or node is None:
            raise Obstacle(advice, site)
        return patch, node

    def _call(self, stage: Stage, advice: str) -> tuple[Patch, Any]:
        if sum(same(stage, each) for each in self._old) > 1:
            raise Obstacle(f"This call makes several tf.data operations. {advice}", stage.site)
        return self._patches.call(stage.site, stage.name if _wraps(stage) else stage.kind, advice)

    def _after_previous(self, gap: Gap) -> list[Stage]:
        """Place what can go straight after the previous stage, and return the rest."""
        previous, waiting = gap.previous, list(gap.stages)
        if not previous.site or _wraps(waiting[0]):
            return waiting
        patch = self._patches[previous.site.file]
        node = patch.source.call_at(previous.site, previous.kind)
        is_source = previous is self._old[0]
        if node is None or callee(node) != previous.kind or _wraps(previous):
            return waiting
        if is_source and previous.kind not in _SOURCES and not previous.kind.endswith("Dataset"):
            return waiting  # a loader's result has attributes, and may be several datasets
        self._call(previous, f"Add .{waiting[0].kind}() after the last of them.")
        shared = any(same(previous, each) for each in self._other)
        theirs = next((x.stages for x in self._other_gaps if same(x.previous, previous)), ())
        while waiting:
            stage = waiting[0]
            if stage.site:
                if not self._move(patch, node, stage, agreed=not shared or stage in theirs):
                    break
            elif _wraps(stage) or (shared and stage not in theirs):
                break
            else:
                _chain(patch, node, method_text(self._patches, node, stage))
            waiting.pop(0)
        return waiting

    def _move(self, patch: Patch, anchor: ast.Call, stage: Stage, agreed: bool) -> bool:
        """Move a stage behind `anchor`, together with the `if` that it stands under."""
        owner, node = self._call(stage, f"Move .{stage.kind}() after the cache.")
        if owner is not patch or callee(node) != stage.kind:
            return False
        source = patch.source
        origin, target = source.statement(node), source.statement(anchor)
        piece = source.text[dot_of(source, node) : source.span(node)[1]]
        guard = source.parent(origin)
        guarded = isinstance(guard, ast.If) and guard is not source.parent(target)
        if origin is not target:
            first, block, name = (
                guard if guarded else origin,
                source.block(target),
                target_of(origin),
            )
            if first not in block or not name:
                return False
            between = block[block.index(first) + 1 : block.index(target) + 1]
            if not between or not all(_only_extends(each, name) for each in between):
                return False
        if not guarded:
            if agreed:
                cut_link(patch, node)
                _chain(patch, anchor, piece)
            return agreed
        if guard.orelse or origin.value is not node or not _is_name(node.func.value, name):
            return False
        if not isinstance(target, ast.Assign | ast.Return) or source.code(guard).startswith("elif"):
            return False
        moved = textwrap.dedent(source.text[slice(*source.whole_lines(origin))]).rstrip()
        test = source.code(guard.test)
        guarded_code = f"if {test}:\n{textwrap.indent(moved, source.indent)}"
        following = block[block.index(target) + 1 :][:1]
        if guard.lineno == origin.lineno:
            return False
        if isinstance(target, ast.Assign) and target.value is anchor:
            if (
                following
                and isinstance(following[0], ast.If)
                and ast.dump(following[0].test) == ast.dump(guard.test)
            ):
                patch.before(following[0].body[0], moved)
            else:
                patch.after(target, guarded_code)
        elif target.lineno == target.end_lineno and _is_in_chain(target.value, anchor):
            head = (source.span(target)[0], source.span(target.value)[0])
            if "(" in source.text[slice(*head)] or anchor is target.value:
                return False
            rest = f"\n{guarded_code}\n{source.text[slice(*head)]}{name}"
            patch.replace(head, f"{name} = ")
            patch.insert(source.span(anchor)[1], textwrap.indent(rest, source.margin(target)))
        else:
            return False
        patch.remove(origin)
        return True

    def _ahead_of_next(self, gap: Gap, stages: list[Stage]) -> None:
        assert gap.next
        if gap.next.kind == UNTAKEN:
            advice = (
                f"This line did not run here, but may with other arguments. Put {_listed(stages)} "
                "ahead of its condition, for this data alone."
            )
            raise Obstacle(advice, gap.next.site)
        advice = f"Put {_listed(stages)} ahead of this {gap.next.kind}, for this data alone."
        patch, node = self._call(gap.next, advice)
        theirs = next((x.stages for x in self._other_gaps if same(x.next, gap.next)), ())
        shared = any(same(gap.next, each) for each in self._other)
        agreed = not shared or list(theirs[-len(stages) :]) == stages
        if not agreed or callee(node) != gap.next.kind or not isinstance(node.func, ast.Attribute):
            raise Obstacle(advice, gap.next.site)
        if gap.next.kind in _SOURCES:
            raise Obstacle(advice, gap.next.site)
        self._check_copies(stages)
        self._extend(patch, node.func.value, stages)

    def _at_use(self, stages: list[Stage], ending: str) -> None:
        patch, node = self.use()
        self._check_copies(stages)
        source = patch.source
        loop = source.outside_loops(node)
        repeated = isinstance(loop, LOOPS) and node not in ast.walk(
            getattr(loop, "iter", loop.test if isinstance(loop, ast.While) else loop)
        )
        repeated = repeated or isinstance(loop, ast.While)
        if not repeated or all(stage.kind != "cache" for stage in stages):
            self._extend(patch, node, stages, ending)
            return
        if not isinstance(node, ast.Name) or node.id in names_in(loop, context=ast.Store):
            advice = (
                "This data is made anew each time round the loop. Make it once, ahead of the loop."
            )
            raise Obstacle(advice, source.site(node))
        code = node.id
        for stage in stages:
            code = (
                f"{_define(patch, stage)}({code}{_keywords(patch, stage)})"
                if _wraps(stage)
                else code + method_text(self._patches, loop, stage)
            )
        name = patch.source.fresh_name(f"cached_{node.id}")
        patch.before(loop, f"{name} = {code}")
        patch.replace(source.span(node), name + ending)

    def _check_copies(self, stages: list[Stage]) -> None:
        """Refuse to copy a stage that cannot move, unless it is an unconditional shuffle."""
        for stage in (each for each in stages if each.site):
            advice = f"Move .{stage.kind}() after the last map that is not random, and cache there."
            patch, node = self._call(stage, advice)
            source = patch.source
            in_function = source.scope(node) is not source.tree
            conditional = any(isinstance(x, ast.If | ast.IfExp) for x in source.ancestors(node))
            if stage.kind != "shuffle" or (in_function and conditional):
                raise Obstacle(advice, stage.site)

    def _extend(self, patch: Patch, node: Any, stages: list[Stage], ending: str = "") -> None:
        start, end = patch.source.span(node)
        simple = isinstance(node, ast.Name | ast.Attribute | ast.Call | ast.Subscript)
        ahead, behind = ("", "") if simple else ("(", ")")
        for stage in stages:
            if _wraps(stage):
                ahead = f"{_define(patch, stage)}({ahead}"
                behind += f"{_keywords(patch, stage)})"
            else:
                behind += method_text(self._patches, node, stage)
        if ahead:
            patch.insert(start, ahead)
        patch.insert(end, behind + ending)

    def _remove(self, stage: Stage) -> None:
        advice = f"Take the {stage.kind} out by hand."
        patch, node = self._call(stage, advice) if stage.site else self.use()
        self._patches.unused.extend(stage.snippets)
        if _wraps(stage) and callee(node) == stage.name and len(node.args) == 1:
            patch.unwrap(node)
        elif callee(node) == stage.kind and isinstance(node.func, ast.Attribute):
            cut_link(patch, node)
        else:
            raise Obstacle(advice, stage.site or patch.source.site(node))


def _gaps(old: Pipeline, new: Pipeline) -> list[Gap]:
    if not old:
        return []
    places = [next((n for n, x in enumerate(old) if same(x, s) or x == s), None) for s in new]
    gaps, previous, furthest = [], old[0], 0
    waiting: list[Stage] = []
    for stage, place in zip(new[1:], places[1:], strict=True):
        if place is None or (place < furthest and sum(same(x, stage) for x in old) == 1):
            if old[0].kind not in NOT_TF_DATA or _wraps(stage):
                waiting.append(stage)
            continue
        if waiting:
            gaps.append(Gap(previous, tuple(waiting), stage))
        previous, furthest, waiting = stage, place, []
    return [*gaps, Gap(previous, tuple(waiting), None)] if waiting else gaps


def _wraps(stage: Stage) -> bool:
    """Tell whether it is written `name(data)`, with its snippet defining that name."""
    return bool(stage.name) and any(stage.name == each.name for each in stage.snippets)


def _define(patch: Patch, stage: Stage) -> str:
    for snippet in stage.snippets:
        patch.define(snippet)
    return stage.name


def method_text(patches: Patches, place: ast.AST, stage: Stage) -> str:
    """Return the call that makes a stage, as it is chained on at `place`."""
    patch, words = patches.of(place), {}
    original = patches.find(stage.call.site, stage.kind)
    for name, value in stage.arguments.items():
        given = original and written(original, stage.call, name)
        if given is None:
            if (name, value) != ("reshuffle_each_iteration", True):
                words[name] = patch.literal(patch.tunable(value))
        elif _means_the_same(patches, given, place):  # and not its value in the run that was seen
            words[name] = patch.source.code(given)
        elif name == "num_parallel_calls":
            words[name] = patch.literal(patch.tunable(AUTOTUNE))
        elif name == "buffer_size" and stage.count and value >= stage.count:
            words[name] = EVERY_ELEMENT.text
        else:
            advice = f"Move .{stage.kind}() after the last map that is not random, and cache there."
            raise Obstacle(advice, stage.call.site)
    texts = [f"{name}={word}" for name, word in words.items()]
    if name := _define(patch, stage):
        texts.insert(0, name)
    elif texts and next(iter(words)) in ("buffer_size", "batch_size", "filename", "count"):
        texts[0] = texts[0].partition("=")[2]
    text = f".{stage.kind}({', '.join(texts)})"
    return f".apply(lambda data: data{text})" if EVERY_ELEMENT.text in words.values() else text


def _means_the_same(patches: Patches, expression: ast.AST, place: ast.AST) -> bool:
    """Tell whether each name in an expression is the same, unchanging variable at `place`."""
    source = patches.of(place).source
    return source is patches.of(expression).source and all(
        source.scopes.variable(x) == source.scopes.variable(place, x.id)
        and (patches.names.definition(x) or patches.names.qualified(x))
        for x in ast.walk(expression)
        if isinstance(x, ast.Name)
    )


def _keywords(patch: Patch, stage: Stage) -> str:
    """Return what a wrapping function takes after the data."""
    return "".join(f", {name}={patch.literal(value)}" for name, value in stage.arguments.items())


def _listed(stages: list[Stage]) -> str:
    return "".join(f".{stage.kind}()" for stage in stages)


def dot_of(source: ParsedFile, call: Any) -> int:
    return source.tokens[source.token_index(source.span(call.func)[1]) - 2][0]


def _chain(patch: Patch, call: ast.Call, piece: str) -> None:
    """Chain a call on, on a line of its own if that is how the chain is written."""
    source = patch.source
    end, dot = source.span(call)[1], dot_of(source, call)
    margin = source.ahead_of(dot)
    if not isinstance(call.func, ast.Attribute) or margin.strip():
        patch.insert(end, piece)
    elif source.text[: dot - len(margin)].rstrip().endswith("\\"):
        patch.insert(end, f" \\\n{margin}{piece}")
    elif source.text[end : source.line_around(end)[1]].strip().startswith("#"):
        patch.insert(source.line_around(end)[1], f"{margin}{piece}\n")
    else:
        patch.insert(end, f"\n{margin}{piece}")


def cut_link(patch: Patch, call: Any) -> None:
    source = patch.source
    statement, dot, end = source.statement(call), dot_of(source, call), source.span(call)[1]
    assigns_itself = _is_name(call.func.value, target_of(statement))
    if assigns_itself and getattr(statement, "value", None) is call:
        patch.remove(statement)
        return
    before = source.tokens[source.token_index(dot) - 1][1]
    line_end = source.line_around(end)[1]
    alone = not source.ahead_of(dot).strip() and not source.text[end:line_end].strip()
    if alone and "\\" not in source.text[before:dot]:
        patch.replace((source.line_around(dot)[0], line_end), "")
        return
    patch.replace((dot if "#" in source.text[before:dot] else before, end), "")


def target_of(statement: Any) -> str:
    if isinstance(statement, ast.Assign) and len(statement.targets) == 1:
        return getattr(statement.targets[0], "id", "")
    return ""


def _is_name(node: Any, name: str) -> bool:
    return isinstance(node, ast.Name) and node.id == name


def _is_in_chain(node: Any, link: ast.Call) -> bool:
    while node is not link and callee(node) and isinstance(node.func, ast.Attribute):
        node = node.func.value
    return node is link


def _only_extends(statement: Any, name: str) -> bool:
    """Tell whether nothing else gets hold of the dataset called `name` in this statement."""
    if isinstance(statement, ast.If):
        return all(_only_extends(each, name) for each in (*statement.body, *statement.orelse))
    if isinstance(statement, ast.Return) or target_of(statement) == name:
        return True
    return name not in names_in(statement) and not names_in(statement, context=ast.Store)
