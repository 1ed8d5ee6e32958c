"""Which of IPython's magics run in a worker, beside those that the notebook defines itself."""

# These run Python, or set up what Python finds. The rest only show things, or reach outside.
REPLAYED_MAGICS = frozenset(
    {"cd", "pushd", "popd", "pwd", "env", "set_env", "writefile", "file", "store"}
    | {"run", "pylab", "cython", "time", "timeit", "prun", "capture"}
)
