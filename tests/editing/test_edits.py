"""Edits as text in, text out. What a worker would capture is read from the text instead."""

import ast
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.edit.parsed import callee
from workbench.edit.patch import Patches
from workbench.errors import WorkbenchError
from workbench.jobs.script.editable import EditableScript
from workbench.knobs.input.cache import CACHE_FILE
from workbench.outline.code import Call, Obstacle, Site
from workbench.outline.hardware import Hardware
from workbench.outline.job import JobFacts, PipelineFacts
from workbench.outline.stages import Stage

FILE = "/scripts/train.py"
PARAMETERS = {
    "from_tensor_slices": ("tensors",),
    "shuffle": ("buffer_size",),
    "repeat": ("count",),
    "map": ("map_func", "num_parallel_calls"),
    "cache": ("filename",),
    "batch": ("batch_size",),
    "prefetch": ("buffer_size",),
    "compile": ("optimizer", "loss"),
    "fit": ("x",),
}


def value_of(node):
    code = ast.unparse(node)
    if code.endswith("AUTOTUNE"):
        return "auto"
    return node.value if isinstance(node, ast.Constant) else 32 if "size" in code.lower() else code


def editable(text, columns=True, **compiled):
    """Each call named like a method of tf.data is a stage, in the order in which they end."""
    nodes = [x for x in ast.walk(ast.parse(text)) if callee(x) in PARAMETERS]
    calls, seen = [], []
    for node in sorted(nodes, key=lambda x: (x.end_lineno, x.end_col_offset)):
        name, line = callee(node), node.func.end_lineno
        site = Site(FILE, line, 0, node.end_lineno, node.end_col_offset)
        if not columns:
            site = Site(FILE, line, seen.count((name, line)))
        seen.append((name, line))
        arguments = dict(zip(PARAMETERS[name], map(value_of, node.args), strict=False))
        arguments |= {each.arg: value_of(each.value) for each in node.keywords if each.arg}
        arguments |= compiled if name == "compile" else {}
        calls.append(Call(name, (site,), arguments, PARAMETERS[name]))
    named = {call.name: call for call in calls}
    calls = [call for call in calls if call.name not in ("compile", "fit")]
    random = [x.name == "shuffle" or "augment" in x.arguments.values() for x in calls]
    stages = tuple(
        Stage(x.name, x.arguments, "", r, x.site, call=x, count=10, element_bytes=10)
        for x, r in zip(calls, random, strict=True)
    )
    threads = re.search(r"set_intra_op_parallelism_threads\((\d+)", text)
    job = JobFacts(
        Hardware(2),
        "script",
        train=PipelineFacts(stages, batch_size=32),
        compile=named.get("compile"),
        fit=named["fit"],
        tf_config={"intra_op_parallelism": int(threads[1]) if threads else 0},
    )
    return EditableScript(job, {FILE: text})


def edit(text, **knobs):
    return editable(text).texts(knobs)[FILE]


START = "import tensorflow as tf\nds = tf.data.Dataset.from_tensor_slices(files)\n"
END = "model.fit(ds)\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "ds = ds.shuffle(9).repeat().map(load).map(augment).batch(32)\n",
            "ds = ds.map(load).cache().shuffle(9).repeat().map(augment).batch(32)\n",
        ),
        (
            "ds = (\n\tds\n\t.shuffle(9)\n\t.map(load)  # slow\n\t.batch(32)\n)\n",
            "ds = (\n\tds\n\t.map(load)  # slow\n\t.cache()\n\t.shuffle(9)\n\t.batch(32)\n)\n",
        ),
        (
            "ds = ds.shuffle(9) \\\n  .map(load) \\\n  .batch(32)\n",
            "ds = ds \\\n  .map(load) \\\n  .cache() \\\n  .shuffle(9) \\\n  .batch(32)\n",
        ),
        (
            "ds = ds.shuffle(9)\nds = ds.map(load)\nds = ds.batch(32)\n",
            "ds = ds.map(load).cache().shuffle(9)\nds = ds.batch(32)\n",
        ),
        (
            "if mix:\n  ds = ds.shuffle(9)\nds = ds.map(load).batch(32)\n",
            "ds = ds.map(load).cache()\nif mix:\n  ds = ds.shuffle(9)\nds = ds.batch(32)\n",
        ),
        (  # something else holds the shuffled dataset, so it stays shuffled
            "all = ds.shuffle(9)\nshow(all)\nds = all.map(load).batch(32)\n",
            "all = ds.shuffle(9)\nshow(all)\nds = all.map(load).cache().shuffle(9).batch(32)\n",
        ),
    ],
)
def test_a_cache_goes_ahead_of_all_that_is_random(before, after):
    assert edit(START + before + END, cache=True) == START + after + END


def test_a_map_that_decodes_and_augments_gets_advice_with_its_line():
    script = editable(f"{START}ds = ds.map(augment).batch(32)\n{END}")
    assert script.unavailable("cache").startswith("train.py:3: A cache would freeze")
    with pytest.raises(WorkbenchError, match=r"train\.py:3"):
        script.texts({"cache": True})


def test_calls_are_found_without_columns():
    script = editable(f"{START}ds = ds.map(load).map(augment).batch(32)\n{END}", columns=False)
    assert "ds.map(load).cache().map(augment)" in script.texts({"cache": True})[FILE]


@pytest.mark.parametrize(
    ("imports", "name"),
    [("import tensorflow as T\n", "T"), ("import tensorflow\n", "tensorflow")],
)
def test_the_authors_alias_is_used(imports, name):
    text = f"{imports}ds = Dataset.from_tensor_slices(x).batch(32)\n{END}"
    assert edit(text, prefetch="auto") == text.replace(
        "(32)", f"(32).prefetch({name}.data.AUTOTUNE)"
    )


def with_a_function(text):
    patch = Patches({FILE: text, "/scripts/helpers.py": ""}, JobFacts())[FILE]
    patch.header.settings.append("setting()")
    patch.define(CACHE_FILE)
    return patch.text()


@pytest.mark.parametrize(
    "imports", ["", "import helpers\n", "\nfrom helpers import a\nimport os\n"]
)
def test_functions_follow_all_imports_and_settings_precede_the_users_own(imports):
    text = with_a_function(f"import keras\n{imports}\nmodel.fit(ds)\n")
    head, _, tail = text.partition("\n\n\ndef ")
    assert head.endswith(f"setting()\n{imports}".rstrip())
    assert tail.endswith("\n\n\nmodel.fit(ds)\n") and "\n" * 4 not in text


def test_a_function_never_hides_one_that_the_user_imports():
    with pytest.raises(Obstacle, match="Rename your cache_file"):
        with_a_function("import keras\nfrom helpers import cache_file\n")


def test_an_import_is_added_only_where_it_is_needed():
    text = f"import keras\nds = Dataset.from_tensor_slices(x).batch(32)\n{END}"
    assert edit(text, prefetch="auto").startswith("import keras\nimport tensorflow as tf\n")
    assert "tensorflow" not in edit(text, prefetch=2)


@pytest.mark.parametrize(
    ("definition", "use"),
    [
        ("SIDE, BATCH_SIZE = 32, {}", "BATCH_SIZE"),
        (
            "parser.add_argument('--batch-size', default={})\nargs = parser.parse_args()",
            "args.batch_size",
        ),
        ("config = {{'size': {}}}", "config['size']"),
    ],
)
def test_a_batch_size_changes_where_it_is_written(definition, use):
    text = f"{START}{definition}\nds = ds.batch({use})\n{END}"
    assert edit(text.format(32), batch_size=64) == text.format(64)


def test_an_argument_that_comes_through_kwargs_is_overridden():
    text = f"{START}model.compile(**given)\n{END}"
    changed = editable(text, jit_compile=False).texts({"xla": True})[FILE]
    assert 'model.compile(**{**given, "jit_compile": True})' in changed


@st.composite
def scripts(draw):
    def call(name, *arguments):
        return draw(
            st.sampled_from(
                [
                    f"{name}({', '.join(arguments)})",
                    f"{name}( {' , '.join(arguments)} )",
                    f"{name}(\n\t" + ",  # één\n\t".join(arguments) + ",  # last\n)",
                    f"{name}(" + ",\n      ".join(arguments) + ")",
                ]
            )
        )

    links = [call(".map", "load"), call(".map", "augment"), call(".batch", "32")]
    chains = [
        "ds = ds" + "".join(links),
        "ds = (ds\n" + "".join(f"  {link}\n" for link in links) + ")",
        "ds = (ds\n" + "".join(f"  {link}  # why\n" for link in links) + ")",
        "\n".join(f"é = 'ü'; ds = ds{link}  # step" for link in links),
    ]
    lines = [
        draw(st.sampled_from(["", '"""Docs."""\n', "#!/usr/bin/env python\n# A note.\n"])) + START,
        draw(st.sampled_from(chains)),
        call("model.compile", "'adam'", "loss=('mse')"),
        call("model.fit", "ds", "epochs=2") + draw(st.sampled_from(["", "\n", "  # end\n"])),
    ]
    return "\n".join(lines)


KNOBS = {
    "cache": True,
    "prefetch": "auto",
    "num_parallel_calls": 2,
    "xla": True,
    "steps_per_execution": 8,
    "intra_op_threads": 2,
    "onednn": True,
}


@settings(max_examples=150, derandomize=True, deadline=None)
@given(scripts(), st.sets(st.sampled_from(sorted(KNOBS)), min_size=1))
def test_edits_keep_the_layout_read_back_and_can_be_undone(text, names):
    knobs = {name: KNOBS[name] for name in names}
    written = editable(text).as_written()
    changed = edit(text, **knobs)
    own = re.sub(r"(?s)def group_steps.*return steps\n", "", changed)
    assert re.findall("#.*", own) == re.findall("#.*", text)
    assert editable(changed).as_written() == written | knobs
    undone = edit(changed, **written)
    if "steps_per_execution" in names:  # the blank lines after its functions stay
        undone, text = (re.sub("\n+", "\n", each) for each in (undone, text))
    assert undone == text


@pytest.mark.parametrize(
    ("steps", "follows"), [("100", False), ("n // 32", False), ("n // SIZE", True), ("STEPS", True)]
)
def test_a_batch_size_changes_only_if_the_steps_of_an_epoch_follow(steps, follows):
    text = f"{START}SIZE = 32\nSTEPS = int(n / SIZE)\nds = ds.repeat().batch(SIZE)\n"
    reason = editable(f"{text}model.fit(ds, steps_per_epoch={steps})\n").unavailable("batch_size")
    assert reason is None if follows else "steps_per_epoch together" in reason
