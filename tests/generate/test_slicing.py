"""In each history, the cells to replay are marked with a leading +. `@a` gives a cell's id."""

import re

import pytest

from workbench.edit.sources.slicing import needed_cells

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
    "run again from the top": ["@a m = M()", "@b m.compile()", "+@a m = M()", "+@b m.fit()"],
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
    "imports": ["+import a.b", "+import a", "+import c", "+from d import *", "+a.b.fit()"],
    "a name in a string": ["+folder = 'a'", "+%cd $folder", "+fit()"],
    "overwritten": ["+m = M()", "@a m.fit(1)", "+@a m.fit(2)", "+m.fit(3)"],
    "overwritten, on itself": ["+d = f()", "@a d = d.batch(1)", "+@a d = d.batch(2)", "+g(d)"],
    "overwritten, but used": ["+@a n = 1", "+m = M(n)", "@a n = 2", "+m.fit()"],
    "overwritten, and still there": ["+@a m = M()", "+m.trainable = False", "+@a m.fit()"],
    "a loop, overwritten": [
        "@a for b in d:\n    if b:\n        loss = step(b)\n    print(loss)",
        "report(loss)",
        "+@a for b in d:\n    if b:\n        loss = step(b, 2)\n    print(loss)",
    ],
    "the same text twice": ["+m = M()", "+m.add(L())", "+m.add(L())", "+m.fit()"],
    "branches": ["+a = 1", "+if big():\n    a = 2", "+fit(a)"],
    "loop variables": ["for i in r: pass", "+a = [i for i in r]", "+for i in a: fit(i)"],
    "magics": ["+%%time\na = 1", "!a=2", "+%time b = a", "+%%workbench\nfit(b)"],
}


def replayed(history):
    runs = [re.fullmatch(r"\+?(@\w )?(.*)", cell, re.DOTALL) for cell in history]
    found = needed_cells([run[2] for run in runs], [run[1] for run in runs])
    return [history[index] for index in found.cells]


@pytest.mark.parametrize("history", HISTORIES.values(), ids=HISTORIES)
def test_only_cells_that_look_or_were_overwritten_are_left_out(history):
    assert replayed(history) == [cell for cell in history if cell[0] == "+"]


@pytest.mark.parametrize(
    "freezing",
    [
        ["base.trainable = False"],
        ["for layer in model.layers[:-1]:\n    layer.trainable = False"],
        ["def freeze(net):\n    net.trainable = False", "done = freeze(base)"],
        ["def show():\n    base.trainable = False", "print(show())"],
        ["def freeze(x):\n    x.trainable = False", "print(max(model.layers, key=freeze))"],
        ["class A:\n    def summary(self):\n        base.trainable = False", "A().summary()"],
        ["from helpers import freeze", "count = freeze(model)"],
        ["setattr(base, 'trainable', False)"],
        ["[setattr(x, 'trainable', False) for x in model.layers]"],
        ["list(map(lambda x: x.__setattr__('trainable', False), model.layers))"],
        ["parts = {'a': [x for x in model.layers]}", "parts['a'][0].trainable = False"],
        ["name = 'base'", "globals()[name].trainable = False"],
        ["exec('base.trainable = False')"],
    ],
)
def test_any_way_of_freezing_is_replayed(freezing):
    history = ["base = B()", "model = M(base)", *freezing, "model.fit()"]
    assert replayed(history) == history
