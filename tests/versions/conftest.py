import os
import subprocess

from tests.script_jobs.conftest import bench_for, project  # noqa: F401


def git(*words):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    environment = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    done = subprocess.run(
        ["git", *identity, *words], env=environment, capture_output=True, check=True
    )
    return done.stdout.decode().strip()


def commit(folder, files, message="A change"):
    """Write these files, or remove them for None, and return the commit's name."""
    if not (folder / ".git").exists():
        git("init", "-q", str(folder))
    for name, content in files.items():
        (file := folder / name).parent.mkdir(parents=True, exist_ok=True)
        file.unlink() if content is None else file.write_bytes(content.encode())
    git("-C", str(folder), "add", "--", *files)
    git("-C", str(folder), "commit", "-qm", message)
    return git("-C", str(folder), "rev-parse", "HEAD")


def state_of(folder):
    """Every file's content and time, the repository's own too."""
    files = (each for each in folder.rglob("*") if each.is_file())
    return {file: (file.stat().st_mtime_ns, file.read_bytes()) for file in files}
