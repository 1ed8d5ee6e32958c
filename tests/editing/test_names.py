"""Names are resolved by scope and import. These edits need no TensorFlow."""

import ast
import symtable
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench
from tests.editing.test_edits import END, FILE, edit, editable
from tests.editing.test_edits import START as BARE_START
from workbench.edit.patch import Patches
from workbench.edit.scopes import Scopes
from workbench.errors import WorkbenchError
from workbench.jobs.script.editable import EditableScript
from workbench.knobs.model_work import frozen_features
from workbench.outline.code import Call
from workbench.outline.job import JobFacts

START = BARE_START.replace("as tf\n", "as tf; from keras.layers import Dense\n")
HELPER, CONFIG = "/scripts/pack/settings.py", "/scripts/config.yaml"


def with_files(text, others=(), **facts):
    job = replace(editable(text).job, **facts)
    return EditableScript(job, {FILE: text, **dict(others)})


def variables(table, found):
    if table.get_type() == "function" and table.get_name() not in ("genexpr", "lambda"):
        found.add((table.get_lineno(), table.get_name(), frozenset(table.get_locals())))
    for child in table.get_children():
        variables(child, found)
    return found


@pytest.mark.parametrize("folder", ["edit", "runtime/guard", "knobs"])
def test_functions_have_the_variables_that_python_gives_them(folder):
    for file in (Path(workbench.__file__).parent / folder).rglob("*.py"):
        tree = ast.parse(text := file.read_text())
        expected = variables(symtable.symtable(text, str(file), "exec"), set())
        owned = list(Scopes(tree).bindings)
        for node in (x for x in ast.walk(tree) if isinstance(x, ast.FunctionDef)):
            own = {name for scope, name in owned if scope is node}
            [theirs] = [x[2] for x in expected if x[:2] == (node.lineno, node.name)]
            # From Python 3.12 on, a comprehension's variables are listed with its function's.
            inner = {x for s, x in owned if s is not node and s in {*ast.walk(node)}} - own
            assert own <= theirs and theirs - own <= inner, (file, node.name)


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("import tensorflow as T\nT.keras.layers.Dense()", "keras.layers.Dense"),
        ("from tensorflow.keras import layers as L\nD = L.Dense\nD()", "keras.layers.Dense"),
        ("import tensorflow.compat.v1 as tf\ntf.data.Options()", "tensorflow.data.Options"),
        ("from keras.layers import *\nDense()", "keras.layers.Dense"),
        ("import os\nimport os\nos.putenv()", "os.putenv"),
        ("import keras\ndef f(keras):\n    keras.Model()", ".Model"),
        ("import keras\nclass A:\n    keras = 1\n    def f(self): keras.Model()", "keras.Model"),
        ("import keras\n[keras.Model() for keras in ()]", ".Model"),
        ("import keras\ndef f():\n    global keras\n    keras = 1\nkeras.Model()", ".Model"),
        ("a = b.c\nb = a.d\na.e()", ".e"),
        ("len()", "builtins.len"),
        ("def len(): pass\nlen()", "len"),
    ],
)
def test_a_call_has_the_name_that_its_imports_give_it(code, name):
    names = Patches({FILE: code}, JobFacts()).names
    assert [names.called(call) for call in names.files[0].calls] == [name]


@pytest.mark.parametrize(
    ("definition", "use"),
    [
        ("SIZE = {}\nprint(f'{{SIZE}}', SIZE)\nmodel.predict(x, batch_size=SIZE)", "SIZE"),
        ("SIZE = {}\ndef other(SIZE):\n    return Dense(SIZE)", "SIZE"),
        ("FIRST = {}\nsize = int(FIRST)\nschedule(decay_steps=600 // size)", "size"),
        ("class Config:\n    size = {}\n    units = 32\nDense(Config.units)", "Config.size"),
        ("class Config:\n    size: int = {}\ncfg = Config()", "cfg.size"),
        ("cfg = {{'a': {{'size': {}}}, 'size': 32}}\nDense(cfg['size'])", "cfg['a'].get('size')"),
        ("p.add_argument('-b', dest='size', default={})\na, _ = p.parse_known_args()", "a.size"),
        (
            "def parse():\n    p.add_argument('--size', default={})\n    return p.parse_args()\n"
            "args = parse()",
            "args.size",
        ),
        ("SIZE = 16\nSIZE = {}", "SIZE"),
        ("if gpu:\n    SIZE = 256\nelse:\n    SIZE = {}", "SIZE"),
        ("class Base:\n    size = {}\nclass Config(Base): pass\ncfg = Config()", "cfg.size"),
        ("class Job:\n    def __init__(self):\n        self.size = {}\njob = Job()", "job.size"),
        ("class A:\n    def __init__(self, n):\n        self.size = n\na = A({})", "a.size"),
        ("p.add_argument('--size', default={})\nargs = p.parse_args(argv)", "args.size"),
        ("BATCH_SIZE = {}\ndef step():\n    tf.random.normal([BATCH_SIZE, 2])", "BATCH_SIZE"),
        ("from absl import flags\nflags.DEFINE_integer('size', {}, '')", "flags.FLAGS.size"),
    ],
)
def test_a_size_that_feeds_only_batches_changes_where_it_is_set(definition, use):
    text = f"{START}{definition}\nds = ds.batch({use})\n{END}"
    assert edit(text.format(32), batch_size=64) == text.format(64)


@pytest.mark.parametrize(
    ("definition", "use"),
    [
        ("SIZE = 32\nDense(SIZE)", "SIZE"),
        ("SIZE = 32\nwidth = 2 * SIZE\ndef make(units):\n    Dense(units)\nmake(width)", "SIZE"),
        ("SIZE = 32\nx = np.zeros((9, SIZE))", "SIZE"),
        ("cfg = {'size': 32}\ndef make(c):\n    Dense(c['size'])\nmake(cfg)", "cfg['size']"),
        ("SIZE = 32\nshow(x / SIZE)", "SIZE"),
        ("SIZE = 32\nread(f'images_{SIZE}px')", "SIZE"),
        ("BATCH_SIZE = 32\nDense(BATCH_SIZE)", "BATCH_SIZE"),
        ("BATCH_SIZE = 32\ntf.keras.optimizers.SGD(0.32 / BATCH_SIZE)", "BATCH_SIZE"),
        ("class C:\n    size = 32\n    def make(self):\n        Dense(self.size)", "C.size"),
        ("cfg = {'size': 32}\nkept = [cfg]\nDense(kept[at]['size'])", "cfg['size']"),
        (
            "cfg = {'size': 32}\nclass A:\n    def __init__(self, c):\n        self.c = c\n"
            "    def make(self):\n        Dense(self.c['size'])\nA(cfg).make()",
            "cfg['size']",
        ),
        ("class C:\n    size = 32\n    def __init__(self):\n        self.size = 32", "C().size"),
        ("class C:\n    size = 32\n    def load(self):\n        setattr(self, *x)", "C().size"),
        ("SIZE = 32\nSIZE = load()", "SIZE"),
        ("SIZE = 32\ndef f():\n    global SIZE\n    SIZE = load()", "SIZE"),
        ("def unrelated():\n    size = 32\nsize = load()\nsize += 0", "size"),
        ("other = {'size': 32}\ncfg = load()", "cfg['size']"),
        ("cfg = {'size': 32}\ncfg.update(load())", "cfg['size']"),
        ("cfg = {'size': 32}\nfor k, v in load():\n    cfg[k] = v", "cfg['size']"),
        ("cfg = {'size': 32}\ndef more(c):\n    c['size'] = load()\nmore(cfg)", "cfg['size']"),
        ("cfg = {'size': 32, **load()}", "cfg['size']"),
        ("cfg = {'size': 32}\ncfg |= load()", "cfg['size']"),
        ("class Config:\n    size: int = 32\ncfg = Config(**load())", "cfg.size"),
        ("class Config:\n    size = 32\nsetattr(Config, *load())", "Config.size"),
        ("p.add_argument('--size', default=32)\np.set_defaults(**c)\na = p.parse_args()", "a.size"),
        ("p.add_argument('--size', default=32)\na = p.parse_args()\nvars(a).update(c)", "a.size"),
    ],
)
def test_a_size_that_is_shared_or_may_be_overridden_changes_only_in_the_call(definition, use):
    text = f"{START}{definition}\nds = ds.batch(USE)\n{END}"
    assert edit(text.replace("USE", use), batch_size=64) == text.replace("USE", "64")


def test_a_layer_that_divides_by_the_size_keeps_its_width():
    text = f"{START}SIZE = 32\nDense(512 // SIZE)\nds = ds.batch(SIZE)\n{END}"
    script = editable(text)
    site = Patches({FILE: text}, JobFacts()).main.source.site(ast.parse(text).body[3].value)
    model = replace(script.job.model, layers=(Call("Dense", (site,)),))
    assert with_files(text, model=model).texts({"batch_size": 64})[FILE] == text.replace(
        "batch(SIZE)", "batch(64)"
    )


def test_steps_follow_a_size_that_is_shared_with_a_layer():
    text = f"{START}SIZE = 32\nDense(SIZE)\nds = ds.repeat().batch(SIZE)\n"
    script = editable(f"{text}model.fit(ds, steps_per_epoch=600 // SIZE)\n")
    assert script.texts({"batch_size": 64})[FILE].endswith(
        "Dense(SIZE)\nds = ds.repeat().batch(64)\nmodel.fit(ds, steps_per_epoch=600 // 64)\n"
    )


@pytest.mark.parametrize(
    ("more", "edited"),
    [
        ("steps = (n + SIZE - 1) // SIZE", "steps = (n + 64 - 1) // 64"),
        ("steps = int(tf.math.ceil(n / SIZE))", "steps = int(tf.math.ceil(n / 64))"),
        ("steps = n // SIZE\nDense(steps)", None),
        ("steps = 9\ndef noise():\n    return tf.random.normal([SIZE])", None),
    ],
)
def test_what_a_shared_size_leaves_behind_follows_or_is_refused(more, edited):
    start = f"{START}SIZE = 32\nDense(SIZE)\n"
    end = "tf.keras.optimizers.schedules.CosineDecay(0.1, 5 * steps)\n" + END
    script = editable(f"{start}{more}\nds = ds.batch(SIZE)\n{end}")
    if edited:
        assert (
            script.texts({"batch_size": 64})[FILE] == f"{start}{edited}\nds = ds.batch(64)\n{end}"
        )
    else:
        assert "by hand" in script.unavailable("batch_size")


def test_an_earlier_batch_that_makes_windows_keeps_its_size():
    text = f"{START}SIZE = 32\nds = ds.batch(SIZE).map(split).batch(SIZE)\n{END}"
    assert edit(text, batch_size=64) == text.replace("split).batch(SIZE)", "split).batch(64)")


@pytest.mark.parametrize(
    ("imports", "use"),
    [
        ("from pack.settings import SIZE as size", "size"),
        ("from pack import settings", "settings.SIZE"),
        ("import pack.settings", "pack.settings.SIZE"),
        ("from pack.settings import *", "SIZE"),
        ("from .pack import settings as s", "s.SIZE"),
    ],
)
@pytest.mark.parametrize("shared", [False, True])
def test_a_size_is_followed_into_the_users_modules(imports, use, shared):
    text = f"{imports}\n{START}ds = ds.batch({use})\n{END}"
    helper = "SIZE = 32\n" + (
        "import keras\ndef make():\n    return keras.Input((SIZE,))\n" if shared else ""
    )
    expected = {FILE: text.replace(f"({use})", "(64)")} if shared else {HELPER: "SIZE = 64\n"}
    assert with_files(text, {HELPER: helper}).texts({"batch_size": 64}) == expected


@pytest.mark.parametrize("argv", [("--size", "32"), ("--size=32",), ("--si", "32"), ("-b32",)])
def test_a_size_from_the_command_line_is_named_as_the_flag_to_pass(argv):
    flag = "p.add_argument('--size', '-b', default=32)\nargs = p.parse_args()"
    text = f"{START}{flag}\nds = ds.batch(args.size)\n{END}"
    with pytest.raises(WorkbenchError, match=r"train.py:3: .*Pass (--size|-b) another"):
        with_files(text, argv=argv).texts({"batch_size": 64})
    assert "default=64" in with_files(text, argv=("--epochs", "3")).texts({"batch_size": 64})[FILE]


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("sys.argv[2]", "argument 2"),
        ("os.environ.get('B', 32)", "Set B"),
        ("os.getenv('B')", "Set B"),
    ],
)
def test_other_values_from_outside_are_named_too(source, advice):
    text = f"import os, sys\n{START}size = int({source})\nds = ds.batch(size)\n{END}"
    assert advice in editable(text).unavailable("batch_size")


LOADING = [
    "cfg = load()",
    "cfg = {'train': {'size': 32}}\ncfg.update(load())",
]
FORMATS = [
    (
        "yaml",
        "# train:\r\npaths: {train: a}\r\neval:\r\n  size: 32\r\ntrain:\r\n  size: @  # é\r\n",
    ),
    ("yaml", "\ufefftrain: {size: &unused '@'}\nsize: 32"),
    ("json", '{\n\t"model": {"size": 32}, "train": {"size": @, "image_size": 32}}'),
    ("toml", "[model]\nsize = 32\n[train]\n# size = 32\nsize = @\n"),
    ("toml", '[train]\r\nsize = "@"  # quoted\r\n'),
    ("ini", "[train]\nsize: @\n[eval]\nsize: 32\n"),
    ("ini", "[train]\rsize = @ ; old Mac line ends\r"),
    ("ini", "size = 32 pixels\n[data.train]\nsize = @"),
]


@given(st.sampled_from(LOADING), st.sampled_from(FORMATS), st.integers(33, 4096))
def test_a_size_from_a_config_file_changes_there(loading, form, size):
    file, config = f"/scripts/config.{form[0]}", form[1]
    text = f"{START}{loading}\nds = ds.batch(cfg['train']['size'])\n{END}"
    script = with_files(text, {file: config.replace("@", "32")}, config_files=(file,))
    assert script.texts({"batch_size": size}) == {file: config.replace("@", str(size))}


@pytest.mark.parametrize(
    ("loading", "config"),
    [
        ("cfg = load()\ncfg.update(vars(args))", "size: 32"),
        ("cfg = load()\nDense(load()['size'])", "size: 32"),
        ("cfg = load()", "size: &both 32\nunits: *both"),
    ],
)
def test_an_entry_that_is_overridden_or_shared_stays(loading, config):
    text = f"{START}{loading}\nds = ds.batch(cfg['size'])\n{END}"
    script = with_files(text, {CONFIG: config}, config_files=(CONFIG,))
    assert script.texts({"batch_size": 64}) == {FILE: text.replace("(cfg['size'])", "(64)")}


def test_a_config_file_with_two_such_entries_gets_advice():
    text = f"{START}cfg = load()\nds = ds.batch(cfg.size)\n{END}"
    script = with_files(text, {CONFIG: "a:\n size: 32\nb:\n size: 32\n"}, config_files=(CONFIG,))
    assert "config.yaml:2 and config.yaml:4" in script.unavailable("batch_size")


PIPELINE = f"ds = Dataset.from_tensor_slices(x).batch(32)\n{END}"
SETTINGS = [
    'import os\nos.environ["CUDA_VISIBLE_DEVICES"] = "1"\n',
    'from os import environ as env\n\nif quiet:\n    env.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")\n',
    "import json\nimport dotenv\ndotenv.load_dotenv()\n",
    "from pack import settings\n",
    "from pack.tools import use_gpu\nuse_gpu(1)\n",
]


@pytest.mark.parametrize("loading", ["", "import keras\n", "try:\n  import keras\nfinally: pass\n"])
@pytest.mark.parametrize("settings", SETTINGS)
def test_no_library_is_imported_above_the_users_environment_settings(settings, loading):
    helper = {HELPER: 'import os\nos.environ["OMP_NUM_THREADS"] = "1"\n'}
    helper["/scripts/pack/tools.py"] = "import os\ndef use_gpu(n):\n    os.environ['GPU'] = n\n"
    patch = Patches({FILE: settings + loading + PIPELINE, **helper}, JobFacts()).main
    patch.define(frozen_features.SNIPPET)
    above, found, below = patch.text().partition(settings)
    assert found and "import numpy as np\n" in below and "import tensorflow as tf\n" in below
    assert set(above.split()) == {"import", "functools", "inspect", "typing"}


def test_a_setting_inside_a_function_that_loads_tensorflow_is_not_overtaken():
    text = "import os\ndef main():\n    os.environ['A'] = '1'\n    import keras\nmain()\n"
    assert "ahead of the environment" in editable(text + PIPELINE).unavailable("intra_op_threads")


@pytest.mark.parametrize(
    ("taken", "name"),
    [
        ("import tensorflow.compat.v1 as tf\n", "tensorflow"),
        ("import keras\nfrom torchvision import transforms as tf\n", "tensorflow"),
        ("import tensorflow as tf\ndef scores(tf, idf): pass\n", "tensorflow"),
        ("import keras\ntf = tensorflow = 1\n", "tf_2"),
    ],
)
def test_a_name_that_the_user_has_bound_is_never_bound_again(taken, name):
    text = edit(taken + PIPELINE, prefetch="auto")
    assert f".prefetch({name}.data.AUTOTUNE)" in text
    assert text.count(" as tf\n") == taken.count(" as tf\n")
    assert f"import tensorflow{'' if name == 'tensorflow' else f' as {name}'}\n" in text


def test_a_snippet_gets_another_name_for_a_module_whose_own_is_taken():
    patch = Patches({FILE: "import keras\nfrom rich import inspect\n"}, JobFacts()).main
    patch.define(frozen_features.SNIPPET)
    text = patch.text()
    assert "import inspect as inspect_2\n" in text and "inspect_2.signature(" in text


def test_only_an_option_of_tf_data_is_taken_for_one():
    text = f"{START}args.deterministic = True\nds = ds.batch(32)\n{END}"
    edited = edit(text, deterministic=False)
    assert "args.deterministic = True" in edited and "options.deterministic = False" in edited


def test_modules_that_all_import_each_other_are_each_read_once():
    names = [f"part{n}" for n in range(40)]
    files = {f"/scripts/{name}.py": f"import {', '.join(names)}\n" for name in names}
    text = f"import part0\n{PIPELINE}"
    assert "import tensorflow as tf" in with_files(text, files).texts({"prefetch": "auto"})[FILE]
