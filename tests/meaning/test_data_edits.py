"""Edits to the data hold beyond the measured run, or are refused with the line at fault."""

import gc
import subprocess
from pathlib import Path

import pytest

from tests.editing import test_captured_scripts as captured
from tests.warm_start.plugin import WARM_PYTHON

HEAD, process, script, photos = captured.HEAD, captured.process, captured.script, captured.photos
CASES = Path(__file__).with_name("cases")
MODEL = "\nmodel = keras.Sequential([keras.layers.Dense(1)])\nmodel.compile('sgd', 'mse')\n"
START = f"""{HEAD}import functools, random, sys
from tensorflow.keras.preprocessing.image import ImageDataGenerator
FLAG = "--flag" in sys.argv
x = np.random.rand(12, 4, 4, 1).astype("f")
ds = tf.data.Dataset.from_tensor_slices((x, x))
def load(x, y):
    return tf.sqrt(x), y
def flip(x, y):
    return tf.image.random_flip_left_right(x), y
"""


@pytest.fixture
def case(script, tmp_path):
    """Capture a case in a folder of its own."""

    def capture(name):
        text = (CASES / f"{name}.py").read_text()
        return script(f"import os; os.chdir({str(tmp_path)!r})\n{text}")

    return capture


@pytest.fixture
def run(tmp_path):
    """Run a text as a plain process, and return its RESULT line."""

    def run(text, *arguments):
        (tmp_path / "train.py").write_text(text)
        command = [*WARM_PYTHON, "train.py", *arguments]
        printed = subprocess.check_output(command, cwd=tmp_path, text=True)
        return next(line for line in printed.splitlines() if line.startswith("RESULT"))

    return run


def job(code, data="ds.batch(4)"):
    return f"{START}{code}{MODEL}model.fit({data}, verbose=0)\n"


def assert_refused(written, knob, code="# here", words=""):
    """Assert that a knob is refused, and that the reason names the last line with this code."""
    line = max(n for n, text in enumerate(written.text.splitlines(), 1) if code in text)
    reason = written.editable.unavailable(knob) or "it was not refused"
    assert reason.startswith(f"train.py:{line}: ") and words in reason, reason


# Shuffles and the cache


def test_a_shuffle_of_files_is_not_moved_behind_their_records(case):
    assert_refused(case("cache_shard_shuffle"), "cache", "ds.shuffle(", "freeze that order")


@pytest.mark.parametrize(
    "code",
    [
        "names = tf.data.Dataset.list_files(files)  # here\n"
        "ds = names.interleave(tf.data.TextLineDataset).shuffle(4)",
        "names = tf.data.Dataset.from_tensor_slices(files).shuffle(3)  # here\n"
        "ds = tf.data.TextLineDataset(names)",
        "ds = tf.data.Dataset.from_tensor_slices([['1', '2']] * 3).shuffle(3).unbatch()  # here",
    ],
    ids=["list_files", "reader", "unbatch"],
)
def test_no_order_is_frozen_ahead_of_a_stage_that_expands(script, tmp_path, code):
    (tmp_path / "a.txt").write_text("1\n2\n")
    parse = "ds = ds.map(lambda line: ([tf.strings.to_number(line)], [0.0]))"
    written = script(job(f"files = [{str(tmp_path / 'a.txt')!r}] * 3\n{code}\n{parse}"))
    assert_refused(written, "cache", words="freeze that order")


def test_a_cache_goes_between_decoding_and_expanding(script):
    written = script(job("ds = ds.shuffle(12).map(load).unbatch().map(load)"))
    assert "ds.map(load).cache().shuffle(12).unbatch()" in written.edited(cache=True)


def test_cached_files_are_mixed_throughout_on_more_data(script, tmp_path):
    code = (
        f"import os; os.chdir({str(tmp_path)!r})\nCOUNT = 8\n"
        "[open(f'{n}.txt', 'w').close() for n in range(COUNT)]\n"
        "ds = tf.data.Dataset.list_files('*.txt').map(lambda name: ([tf.strings.to_number("
        "tf.strings.regex_replace(name, r'\\D', ''))], [0.0])).shuffle(2).batch(3000)"
    )
    order = "result = [next(iter(ds))[0].numpy().ravel() for _ in 'ab']\n"
    text = script(job(code, "ds") + order).edited(cache=True)
    first, second = script(text).process.submit(
        captured.capturing.result, "/scripts/more.py", text.replace("= 8", "= 3000")
    ).result()  # fmt: skip
    assert len({*first[:300]} & {*second[:300]}) < 55  # 30 by chance, and 80 with a buffer of 1024


def test_cached_examples_keep_their_batch_size_when_the_short_batch_comes_first():
    import tensorflow as tf

    from workbench.knobs.input.cache import KNOB

    cache_examples = KNOB.wrappers[0].snippets[0].load()["cache_examples"]
    batches = tf.data.Dataset.range(2).batch(2).concatenate(tf.data.Dataset.range(8).batch(4))
    assert [len(each) for each in cache_examples(batches)] == [4, 4, 2]


# Branches that were not taken


def test_a_flag_still_augments_behind_the_cache(case, run):
    text = case("cache_other_arguments").edited(cache=True)
    assert ".map(prepare).cache().map(augment_after_prepare)" in text
    assert run(text, "--augment") == "RESULT epochs differ: True"


def test_noise_that_a_callback_turns_on_is_not_cached(case):
    assert_refused(case("cache_late_callback"), "cache", "np.random.normal", "later epoch")


FUNCTIONS = {
    "early return": "def f(x, y):\n    if not FLAG:\n        return x, y\n"
    "    return flip(x, y)  # here",
    "helper": "def g(x, strong):\n    return x + tf.random.normal([]) if strong else x  # here\n"
    "f = lambda x, y: (g(x, FLAG), y)",
    "unknown": "def f(x, y, extra=None):\n    if extra:\n        x = extra(x)  # here\n"
    "    return x, y",
    "layer": "layer = keras.layers.RandomFlip()\n"
    "def f(x, y):\n    return layer(x, training=FLAG), y  # here",
    "chosen": "f = flip if FLAG else load  # here",
    "listed": "steps = [load]\nif FLAG:\n    steps.append(flip)  # here\n"
    "def f(x, y):\n    for step in steps:\n        x, y = step(x, y)\n    return x, y",
    "layers": "layers = [keras.layers.Rescaling(2.0)]\nif FLAG:\n"
    "    layers.append(keras.layers.RandomFlip())  # here\n"
    "prepare = keras.Sequential(layers)\nf = lambda x, y: (prepare(x), y)",
    "factory": "def make(on):\n"
    "    return keras.layers.RandomFlip() if on else keras.layers.Identity()  # here\n"
    "prepare = make(FLAG)\nf = lambda x, y: (prepare(x), y)",
    "object": "class F:\n    times = 0\n    def __call__(self, x, y):\n"
    "        for _ in range(self.times):\n            x, y = flip(x, y)  # here\n"
    "        return x, y\nf = F()",
    "python": "def g(x):\n    if FLAG and random.random() < 0.5:  # here\n        x = -x\n"
    "    return x\n"
    "f = lambda x, y: (tf.ensure_shape(tf.numpy_function(g, [x], x.dtype), x.shape), y)",
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_map_that_may_draw_is_neither_cached_nor_batched(script, name):
    written = script(job(f"{FUNCTIONS[name]}\nds = ds.map(f)"))
    assert_refused(written, "cache")
    assert_refused(written, "vectorize_map", words="the same random values")


def test_a_generator_that_may_shuffle_is_not_cached(script):
    code = (
        "def make(shuffle):\n    def rows():\n        order = list(range(12))\n"
        "        if shuffle:\n            random.shuffle(order)  # here\n"
        "        yield from zip(x[order], x[order])\n"
        "    return tf.data.Dataset.from_generator(rows, output_signature=ds.element_spec)\n"
    )
    assert_refused(script(job(code, "make(FLAG).batch(4)")), "cache")


def test_a_branch_that_draws_nothing_is_no_obstacle(script):
    code = (
        "def scaled(x):\n    return x / np.float32(2).item()\n"
        "def f(x, y, gray=False):\n    if FLAG:\n        x = scaled(tf.image.resize(x, (2, 2)))\n"
        "    elif gray:\n        raise ValueError(unknown(x))\n    return x, y\n"
        "if FLAG:\n    ds = ds.map(load)\n    ds = ds.take(8)\nds = ds.map(f)"
    )
    written = script(job(code))
    assert "ds.map(f).cache()" in written.edited(cache=True)
    assert "ds.batch(4).map(f)" in written.edited(vectorize_map=True)


@pytest.mark.parametrize(
    "code",
    [
        "if FLAG:\n    ds = ds.map(flip)  # here",
        "if FLAG:\n    ds = ds.shuffle(12)  # here",
        "ds = ds.repeat() if FLAG else ds  # here",
        "def maybe(data):\n    if not FLAG:\n        return data\n"
        "    return data.map(flip)  # here\nds = maybe(ds)",
        "def make():\n    data = ds.take(8)\n    if FLAG:\n        data = data.map(flip)  # here\n"
        "    return data\nds = make()",
        "def make():\n    if FLAG:\n        return ds.map(flip)  # here\n    return ds.take(8)\n"
        "ds = make()",
    ],
    ids=["map", "shuffle", "expression", "helper", "maker", "return"],
)
def test_a_cache_never_goes_behind_a_stage_that_a_flag_adds(script, code):
    assert_refused(script(job(f"{code}\nds = ds.map(load)")), "cache")


@pytest.mark.parametrize(
    "code",
    [
        "ds = ds.map(load)\nif FLAG:\n    ds = ds.map(flip)\nds = ds.map(lambda x, y: (-x, y))",
        "if FLAG:\n    ds = ds.map(flip)\nelse:\n    ds = ds.map(load)\n"
        "ds = ds.map(lambda x, y: (-x, y))",
    ],
    ids=["later", "other arm"],
)
def test_a_cache_goes_ahead_of_a_stage_that_a_flag_adds(script, code):
    written = script(job(code))
    assert written.edited(cache=True) == written.text.replace("map(load)", "map(load).cache()")
    assert "branch" in [stage.varies for stage in written.captured.train.stages]


def test_a_loader_is_not_cached_behind_a_flag(script, photos):
    loader = f"ds = keras.utils.image_dataset_from_directory({photos!r}, image_size=(4, 4)"
    flagged = f"{loader})\nif FLAG:\n    ds = ds.map(flip)  # here"
    assert_refused(script(job(flagged, "ds")), "cache")
    assert_refused(script(job(f"{loader}, shuffle=FLAG)  # here", "ds")), "cache")


def test_a_loop_written_by_hand_sees_the_flag_too(script):
    loop = captured.LOOP.format(factor="1").replace("(x * 2, y)).batch(4)", "(x * 2, y))")
    flagged = "if len(rows) > 99:\n    data = data.shuffle(9)\ndata = data.batch(4)\nheld_out ="
    stages = script(loop.replace("held_out =", flagged)).captured.train.stages
    assert [stage.kind for stage in stages[1:]] == ["map", "untaken", "batch"]


SEQUENCE = """
class Rows(keras.utils.PyDataset):
    def __init__(self, on=False):
        super().__init__()
        self.on, self.order, self.maker = on, np.arange(12), ImageDataGenerator(zoom_range=0.2)
    def __len__(self):
        return 3
    def __getitem__(self, index):
        rows = x[self.order[4 * index : 4 * index + 4]]
        {item}
        return rows, rows
    def on_epoch_end(self):
        {end}
"""
NOISE = "if self.on: rows = rows + np.random.rand()  # here"


@pytest.mark.parametrize(
    ("item", "end"),
    [(NOISE, "pass"), ("pass", "if self.on: np.random.shuffle(self.order)  # here")],
)
def test_a_sequence_that_a_flag_makes_random_is_not_cached(script, item, end):
    code = SEQUENCE.format(item=item, end=end)
    assert_refused(script(job(code, "Rows(FLAG)")), "cache")


def test_validation_is_cached_though_it_skips_a_branch_that_training_takes(script):
    code = SEQUENCE.format(item="pass", end="if self.on: np.random.shuffle(self.order)")
    both = script(job(code, "Rows(True), validation_data=Rows()"))
    assert "validation_data=cache_batches(Rows())" in both.edited(cache=True)


def test_image_settings_from_flags_are_not_frozen(script, photos):
    maker = "maker = ImageDataGenerator(horizontal_flip=FLAG)  # here"
    assert_refused(script(job(maker, "maker.flow(x, x, shuffle=False)")), "cache")
    from_files = script(job(maker, f"maker.flow_from_directory({photos!r})"))
    assert "fit(cache_images(" in from_files.edited(cache=True)


# Records


@pytest.mark.long
def test_three_unseeded_runs_leave_one_copy(case, run):
    text = case("records_unseeded").edited(tfrecords=True)
    assert [run(text) for _ in range(3)] == ["RESULT copies 1"] * 3


def test_each_split_gets_its_own_examples_and_only_records_in_use_stay(tmp_path):
    import tensorflow as tf

    from workbench.edit import records

    with_contents = records._SNIPPETS[0].load()["with_contents"]
    paths, folder = [tmp_path / str(n) for n in range(6)], tmp_path / "records"
    for path in paths:
        path.write_text(path.name)
    folder.mkdir()
    (folder / "files-of-the-user.tfrecord").touch()

    def made(*numbers):
        files = tf.data.Dataset.from_tensor_slices([str(paths[n]) for n in numbers])
        return with_contents(files, str(folder))

    for lists in ([(0, 1, 2, 3), (4, 5)], [(5, 2, 0, 4), (3, 1)], [(1, 4, 3, 5), (0, 2)]):
        datasets = [made(*each) for each in lists]
        assert [tuple(int(x) for _, x in each.as_numpy_iterator()) for each in datasets] == lists
        assert len(list(folder.iterdir())) == 3
        del datasets
        gc.collect()


def test_records_leave_alone_a_list_whose_order_they_cannot_follow(script, photos):
    code = (
        f"files = lambda: tf.data.Dataset.list_files({photos + '/*/*'!r}, ARGUMENT)  # here\n"
        "read = lambda path: tf.cast(tf.io.decode_png(tf.io.read_file(path), 3), 'float32')\n"
        "ds = tf.data.Dataset.zip((files().map(read), files().map(read)))"
    )
    assert_refused(script(job(code.replace("ARGUMENT", "seed=1"))), "tfrecords", words="zipped")
    assert "shuffle" in script(job(code.replace("ARGUMENT", "shuffle=FLAG"))).editable.unavailable(
        "tfrecords"
    )


# Streams in lockstep


def test_zipped_maps_with_one_seed_stay_serial_and_in_order(case):
    written = case("parallel_zipped_masks")
    assert_refused(written, "num_parallel_calls", "images = ", "one seed")
    assert all(map(written.editable.unavailable, ("cache", "deterministic", "shuffle_first")))


PAIRS = {
    "layers": "a, b = keras.layers.RandomFlip(seed=3), keras.layers.RandomFlip(seed=3)",
    "global seed": "a = b = tf.image.random_flip_left_right",
    "flag": "def a(x):\n    return tf.image.random_flip_left_right(x, 1) if FLAG else x\nb = a",
}
ZIPPED = """
rows = tf.data.Dataset.from_tensor_slices(x)
images = rows.map(lambda x: a(tf.tile(x, [2, 2, 1]))).shuffle(12, seed=1)
masks = rows.map(lambda y: b(tf.tile(y, [2, 2, 1]))).shuffle(12, seed=1)
ds = tf.data.Dataset.zip((images, masks))"""


@pytest.mark.parametrize("name", PAIRS)
def test_maps_in_lockstep_are_found_however_they_are_seeded(script, name):
    editable = script(job(PAIRS[name] + ZIPPED)).editable
    assert "one seed" in editable.unavailable("num_parallel_calls")
    assert "same random numbers" in editable.unavailable("shuffle_first")


def test_zipped_maps_with_their_own_seeds_run_in_parallel(script):
    layers = PAIRS["layers"].replace("seed=3", "seed=4", 1)
    assert script(job(layers + ZIPPED)).edited(num_parallel_calls=2).count("calls=2") == 2


def test_maps_in_a_row_are_in_lockstep_only_on_different_parts(script):
    mask = "ds = ds.map(flip)\nds = ds.map(lambda x, y: flip(y, x)[::-1])"
    editable = script(job(mask)).editable
    assert "one seed" in editable.unavailable("num_parallel_calls")
    assert "same random numbers" in editable.unavailable("deterministic")
    again = script(job("ds = ds.map(flip)\nds = ds.map(flip)"))
    assert again.edited(num_parallel_calls=2).count("calls=2") == 2


def test_one_seed_in_a_branch_keeps_a_map_serial(script):
    code = (
        "def f(x, y):\n    if FLAG:\n        x = tf.image.random_flip_up_down(x, seed=1)\n"
        "        y = tf.image.random_flip_up_down(y, seed=1)  # here\n    return x, y\n"
    )
    assert_refused(script(job(f"{code}ds = ds.map(f)")), "num_parallel_calls")


def test_a_zip_inside_a_library_call_keeps_its_order(script):
    data = "keras.utils.timeseries_dataset_from_array(x[:, 0, 0], x[:, 0, 0], 2)"
    assert_refused(script(job("", data)), "deterministic", "model.fit", "labels")


# Threads for a Sequence


def test_threads_do_not_share_a_seed_that_a_library_sets(case):
    written = case("workers_image_and_mask")
    assert_refused(written, "generator_workers", "xs.append", "the seed")


@pytest.mark.parametrize(
    ("code", "item"),
    [
        ("", "getattr(np.random, 'seed')(index)  # here"),
        ("flows = [ImageDataGenerator().flow(x, seed=1) for _ in 'ab']", "flows[0][index]  # here"),
        ("", "if self.on: rows = self.maker.random_transform(rows[0], index)  # here"),
        ("from numpy.random import seed", "seed(index)  # here"),
    ],
    ids=["indirect", "iterators", "branch", "alias"],
)
def test_a_seed_is_found_however_it_is_set(script, code, item):
    written = script(job(code + SEQUENCE.format(item=item, end="pass"), "Rows()"))
    assert_refused(written, "generator_workers", words="the seed")


def test_an_image_generator_gets_threads(case, run):
    text = case("workers_image_generator").edited(generator_workers=2)
    assert "train.workers = 2\n" in text and run(text) == "RESULT it trained"


def test_a_seeded_image_generator_on_threads_gives_each_example_once_in_a_new_order(script):
    code = """
rows = np.arange(64, dtype="f")
maker = ImageDataGenerator(horizontal_flip=True)
train = maker.flow(rows.reshape(-1, 1, 1, 1) + 0 * x[0], rows, batch_size=4, seed=1)
result = []
class Watched(keras.Model):
    def call(self, x):
        return x
    def train_step(self, batch):
        result.extend(zip(batch[0].numpy()[:, 0, 0, 0], batch[1].numpy()))
        return {}
model = Watched()
model.compile(run_eagerly=True)
model.fit(train, epochs=2, verbose=0)
"""
    seen = script(START + code).result(generator_workers=4)
    assert sorted(seen[:64]) == sorted(seen[64:]) == [(n, n) for n in range(64)]
    assert {frozenset(seen[n : n + 4]) for n in range(0, 64, 4)} != {
        frozenset(seen[n : n + 4]) for n in range(64, 128, 4)
    }


def test_files_get_threads_unless_the_users_function_seeds(script, photos):
    table = f"pandas.DataFrame({{'filename': [{photos + '/a/0.png'!r}], 'class': ['a']}})"
    for data in (f"flow_from_directory({photos!r}, seed=1)", f"flow_from_dataframe({table})"):
        written = script(job(f"import pandas\ntrain = ImageDataGenerator().{data}", "train"))
        assert "train.workers = 2" in written.edited(generator_workers=2)
    code = "def fixed(x):\n    keras.utils.set_random_seed(1)  # here\n    return x\n"
    data = f"ImageDataGenerator(preprocessing_function=fixed).flow_from_directory({photos!r})"
    assert_refused(script(job(code, data)), "generator_workers")
