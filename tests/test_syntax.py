import gc
import time
from concurrent.futures import ThreadPoolExecutor

from workbench.edit.parsed import ParsedFile


def test_threads_can_parse_at_once():
    def let_another_thread_run(*_):
        time.sleep(1e-4)

    def statements(depth):
        if depth:
            return statements(depth - 1)
        return len(ParsedFile("train.py", "x = [f(1), g(2)]\n" * 300).tree.body)

    gc.callbacks.append(let_another_thread_run)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(statements, range(8))) == [300] * 8
    finally:
        gc.callbacks.remove(let_another_thread_run)
