"""In each history, the cells that the last one needs are marked with a leading +."""

import numpy as np
import pandas as pd
import pytest

from workbench.edit.sources.slicing import needed_cells

LIVE = {"x": np.zeros(1), "table": pd.DataFrame(), "size": 1}
HISTORIES = {
    "redefined": ["a = 1", "b = 2", "+a = 3", "+fit(a)"],
    "built on itself": ["+ds = load()", "+ds = ds.batch(2)", "+ds = ds.batch(2)", "+fit(ds)"],
    "counted up": ["+size = 1", "+size += 1", "+fit(size)"],
    "methods": [
        "+model = M()",
        "+layer = L()",
        "+model.add(layer)",
        "model.summary()",
        "+layer.trainable = False",
        "+model.compile()",
        "print(model.predict(1))",
        "+history = model.fit()",
        "+model.fit()",
    ],
    "changes to an earlier object": ["m = M()", "m.compile()", "+m = M()", "+m.fit()"],
    "through a part": [
        "+base = B()",
        "+model = M(base)",
        "+for i, layer in enumerate(base.layers[:9]):\n    layer.trainable = False",
        "+top = model.get_layer('top')",
        "+top.rate = 0",
        "+model.fit()",
    ],
    "arrays and tables": [
        "+import numpy as np, matplotlib.pyplot as plt",
        "+x, table = load()",
        "plt.hist(x); x.mean(); table.groupby('a').size(); np.unique(x)",
        "+x[0] = 1",
        "+np.random.shuffle(x)",
        "+table.dropna(inplace=True)",
        "+y = table.pop('y')",
        "+fit(x, table)",
    ],
    "globals are read at the call": [
        "size = 1",
        "+def build(n):\n    other = 1\n    return M(size, other)",
        "other = n = 2",
        "+size = 2",
        "+build(1).fit()",
    ],
    "also by methods": ["+class S:\n  def f(self): return k", "+s = S()", "+k = 1", "+fit(s)"],
    "own functions": [
        "+m = M()",
        "+def freeze(net):\n    net.trainable = False",
        "+def prepare():\n    global y\n    y = 1",
        "def look(net):\n    net.summary()",
        "+freeze(m)",
        "look(m)",
        "+prepare()",
        "+m.fit(y)",
    ],
    "settings": [
        "+import os, sys, keras\nfrom numpy.random import seed",
        "+keras.mixed_precision.set_global_policy('mixed_bfloat16')",
        "+seed(1)",
        "+os.environ['A'] = '1'",
        "+sys.path.append('..')",
        "+%cd data",
        "+%env A=2",
        "os.listdir(os.path.join('a'))",
        "!pip install x",
        "+fit()",
    ],
    "run all, twice": [
        *["import keras\nkeras.utils.set_random_seed(1)", "m = keras.M()"],
        *["+import keras\nkeras.utils.set_random_seed(1)", "+m = keras.M()"],
        "+m.fit()",
    ],
    "imports": ["+import a.b", "+import a", "import c", "+from d import *", "+a.b.fit()"],
    "branches": ["+a = 1", "+if big():\n    a = 2", "+fit(a)"],
    "loop variables": ["for i in r: pass", "+a = [i for i in r]", "+for i in a: fit(i)"],
    "magics": ["+%%time\na = 1", "%%bash\na=2", "+%time b = a", "+%%workbench\nfit(b)"],
}


@pytest.mark.parametrize("history", HISTORIES.values(), ids=HISTORIES)
def test_only_what_the_last_cell_needs_is_replayed(history):
    found = needed_cells([cell.removeprefix("+") for cell in history], LIVE)
    assert [history[index] for index in found.cells] == [c for c in history if c[0] == "+"]
