"""Cells on the shell that workers give a notebook, in a process of their own."""

import os
import subprocess
import sys
from pathlib import Path

from workbench.edit.sources import LiveCells

# Without the guard, so that only the shell holds commands back.
RUNNER = """
import sys
from workbench.runtime.loop import shell
shell.install()
exec(compile(sys.stdin.read(), (__file__ := "/notebook.ipynb"), "exec"))
"""
SHELL_LINES = [
    "!touch a\n%pip install nothing \\\n   y's\n%matplotlib inline\nos.path?\n??len",
    "from __future__ import annotations\nif True:\n    !touch (b\nlisted = !touch c",
    "\n%%bash\ntouch d",
    "%%time\n%%sh\ntouch e",
    "mkdir f",
    "%system touch g\n!!touch h\n%mkdir i\n%load_ext tensorboard\n%unknown",
    "get_ipython().system('touch j'); get_ipython().run_cell_magic('script', 'sh', 'touch k')",
    "def f(x: Unknown): ...\ntext = '''\n!kept\n'''\nrest = (7\n  % 4)\nsame = (1\n  != 2)",
    "  display(1)\n  assert (listed, text, rest, same) == ([], '\\n!kept\\n', 3, True)",
]


def run(folder, *cells, options=()):
    """Return what the cells wrote to standard error, which is nothing if they ran."""
    (work := folder / "work").mkdir(exist_ok=True)
    variables = {"PYTHONPATH": str(Path(__file__).parents[2]), "IPYTHONDIR": str(folder)}
    return subprocess.run(
        [sys.executable, "-B", "-Wignore", *options, "-c", RUNNER],
        input=LiveCells(cells, work).text,
        cwd=work,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    ).stderr


def test_shell_lines_never_run(tmp_path):
    inside = "%time !touch l\nget_ipython().run_cell('!touch m\\n%sx touch n')"
    imported = "from IPython import get_ipython\nget_ipython().system('touch o')"
    assert run(tmp_path, imported, *SHELL_LINES, inside) == ""
    assert not os.listdir(tmp_path / "work")


def test_without_ipython_only_magics_that_would_run_are_refused(tmp_path):
    error = run(tmp_path, *SHELL_LINES, "%%capture out\nout.show()", "%cd ..", options=["-S"])
    assert "%cd needs IPython" in error and "pip install ipython" in error
    assert not os.listdir(tmp_path / "work")


def test_magics_that_bear_on_the_job_run(tmp_path):
    cells = [
        "%%time\nimport os\nOut = a = 1\nos.mkdir(name := 'my data')",
        "%%capture out\n%time b = 2\nc = %time a + b",
        "%%timeit -n 1 e = 4\nf = e + 1",
        "%cd $name\n%env CHOSEN=a b",
        "%%writefile helper.py\nimport sys\nd = sys.argv[1]",
        "def load(word):\n    %run helper.py {word}\nload('four')",
        "assert Out == 1",
        "assert (a, b, c, d, f, os.environ['CHOSEN']) == (1, 2, 3, 'four', 5, 'a b')",
    ]
    assert run(tmp_path, *cells) == ""
    assert (tmp_path / "work/my data/helper.py").exists()


def test_the_notebooks_own_magics_run(tmp_path):
    cells = [
        "from IPython.core.magic import *\n@register_line_magic\ndef twice(x): return 2 * int(x)",
        "@magics_class\nclass Own(Magics):\n    @cell_magic\n    def when(self, line, cell):\n"
        "        if self.shell.ev(line): self.shell.run_cell(cell)",
        "get_ipython().register_magics(Own)",
        "%%writefile own.py\ndef load_ipython_extension(shell):\n"
        "    shell.register_magic_function(lambda line: 7, magic_name='seven')",
        "%load_ext own\na = %twice 2\nb = %seven",
        "%%when a == 4\nc = 1",
        "%%when False\nc = 2",
        "assert (a, b, c) == (4, 7, 1)",
    ]
    assert run(tmp_path, *cells) == ""
