import atexit
import os
import shutil
import tempfile


def cache_file() -> str:
    """A new one each time, so it is never stale. It is deleted when the script ends."""
    folder = os.path.abspath(tempfile.mkdtemp(prefix="cache-", dir="."))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return os.path.join(folder, "examples")
