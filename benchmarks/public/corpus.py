"""The programs of `sources.toml`, and the scratch environment in which they run offline."""

import hashlib
import json
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import tomllib

from benchmarks.common import RESULTS, flower_photos

HERE = Path(__file__).parent
SOURCES = RESULTS / "public" / "sources"
ENVIRONMENT = RESULTS / "public" / "environment"
PROGRAMS = tomllib.loads((HERE / "sources.toml").read_text(encoding="utf-8"))


def names() -> list[str]:
    return list(PROGRAMS)


def python() -> Path:
    """Return the scratch environment's interpreter. It is built if missing or out of date."""
    interpreter = ENVIRONMENT / "bin" / "python"
    packages = sysconfig.get_path("purelib")
    inputs = [HERE / name for name in ("requirements.txt", "stand_ins.py", "make_downloads.py")]
    digest = hashlib.sha256(b"".join([packages.encode(), *map(Path.read_bytes, inputs)]))
    stamp = ENVIRONMENT / f"built-{digest.hexdigest()[:16]}"
    if not stamp.exists():
        _build_environment(interpreter, packages)
        stamp.touch()
    return interpreter


def prepare(name: str, folder: Path) -> tuple[Path, list[str]]:
    """Write the edited program and its files into an empty folder; return its path and arguments.

    Run it with `python()`, and with that folder as the working folder.
    """
    program = PROGRAMS[name]
    text = _code(_original(program, program["path"]))
    for pattern, replacement in program.get("edits", []):
        text, count = re.subn(pattern, replacement, text)
        if not count:
            raise ValueError(f"The edit {pattern!r} of {name} matches nothing.")
    script = folder / "train.py"
    script.write_text(text, encoding="utf-8")
    for path in program.get("files", []):
        shutil.copyfile(_original(program, path), folder / Path(path).name)
    for file in program.get("stand_ins", []):
        shutil.copyfile(python().parents[1] / "downloads" / file, folder / file)
    if "photos" in program:
        shutil.copytree(flower_photos(), folder / program["photos"])
    return script, list(program.get("arguments", []))


def _build_environment(interpreter: Path, packages: str) -> None:
    venv.create(ENVIRONMENT, clear=True, symlinks=True)
    install = [Path(sys.executable).with_name("uv"), "pip", "install", "--python", interpreter]
    options = ["--quiet", "--no-deps", "--compile-bytecode", "-r", HERE / "requirements.txt"]
    subprocess.run([*install, *options], check=True)
    site = Path(sysconfig.get_path("purelib", vars={"base": str(ENVIRONMENT)}))
    # addsitedir also reads that folder's .pth files, which an editable install needs.
    (site / "project.pth").write_text(f"import site; site.addsitedir({packages!r})\n")
    shutil.copy(HERE / "stand_ins.py", site)
    (site / "stand_ins.pth").write_text("import stand_ins; stand_ins.install()\n")
    make = [interpreter, HERE / "make_downloads.py", ENVIRONMENT / "downloads", flower_photos()]
    subprocess.run(make, check=True)


def _original(program: dict, path: str) -> Path:
    """Return a file of the program's repository, from where it has been put."""
    file = SOURCES / program["repository"] / path
    if not file.exists():
        source = f"{program['repository']} at {program['commit']}"
        raise FileNotFoundError(f"Put {path} of {source} at {file}. Read it before you run it.")
    return file


def _code(file: Path) -> str:
    """Return a script's text, or a notebook's code cells without magics and shell lines."""
    text = file.read_text(encoding="utf-8")
    if file.suffix != ".ipynb":
        return text
    cells = ["".join(c["source"]) for c in json.loads(text)["cells"] if c["cell_type"] == "code"]
    return re.sub(r"(?m)^[ \t]*[%!].*\n", "", "\n\n".join(cells) + "\n")
