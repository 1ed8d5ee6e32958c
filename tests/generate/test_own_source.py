"""Code from a notebook cell, written out as source and run without that cell."""

import pickle

import cloudpickle
import pytest
from IPython.core.compilerop import CachingCompiler

from workbench.generate.own_source import NoSource, OwnSource

FAITHFUL = {
    "helpers, constants and imports": """
import os.path as paths, math, xml.dom.minidom
from operator import add as plus
SIZES, TABLE = (1, 2), {"a": 3}
def helper(n): return plus(n, TABLE["a"]) if n < 1 else helper(n - 1)
def root(): return helper(SIZES[1]), math.pi, paths.sep, xml.dom.minidom.__name__
""",
    "a closure, and a string of several lines": """
def outer(depth):
    def inner():
        return depth, '''a
  b



c'''
    return inner
root = outer(4)
""",
    "a decorator, a lambda and an alias": """
import functools
double = lambda n: 2 * n
@functools.cache
def slow(n): return double(n)
quick = slow
def root(): return quick(3)
""",
    "a partial": """
import functools
def scaled(n=1, by=1): return n * by
root = functools.partial(scaled, by=3)
""",
    "classes": """
class Base:
    def value(self): return LIMIT
class Child(Base):
    def value(self): return super().value() + 1
LIMIT = 1e-3
def root(): return Child().value()
""",
}
UNFAITHFUL = {
    "assigns to an outer variable": "n = 0\ndef root():\n    global n\n    n += 1",
    "has changed since": "n = 1\ndef helper(k=n): return k\nn = 2\ndef root(): return helper()",
    "stands for two things": "make = (lambda n:\n    lambda: n)\na, b = make(1), make(2)\n"
    "def root(): return a(), b()",
}


def root_of(cell):
    namespace = {"__name__": "__main__"}
    exec(compile(cell, CachingCompiler().cache(cell), "exec"), namespace)
    return namespace["root"]


@pytest.mark.parametrize("name", FAITHFUL)
def test_the_source_does_what_the_cell_did(name):
    root = root_of(FAITHFUL[name])
    source, namespace = OwnSource({"your_model": root}), {}
    exec(source.text, namespace)
    captured = [pickle.loads(cloudpickle.dumps(source.captured))] if source.captured else []
    assert namespace["your_code"](*captured)() == root()
    assert set(source.captured) <= {"TABLE"}


@pytest.mark.parametrize("reason", UNFAITHFUL)
def test_code_that_would_change_its_meaning_is_not_written_out(reason):
    with pytest.raises(NoSource, match=reason):
        OwnSource({"your_model": root_of(UNFAITHFUL[reason])})
