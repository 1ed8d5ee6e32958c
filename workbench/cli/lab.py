"""Opens JupyterLab on the notebooks or on a script's panel, even where little is writable."""

import hashlib
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import workbench
from workbench.common.folders import cache_folder, former_cache
from workbench.common.interpreter import OWN
from workbench.common.writing import atomic_write, writing
from workbench.errors import WorkbenchError

NOTEBOOKS = Path("notebooks")
PANEL = "panel.ipynb"
EXTENSIONS = Path(__file__).with_name("extensions")


def lab(others: Sequence[str], args: Sequence[str], job: Mapping[str, Any]) -> NoReturn:
    """Start JupyterLab with the options in `others`. A script there gets `args` and `job`."""
    others, job = list(others), {name: value for name, value in job.items() if value is not None}
    if script := _script_among(others):
        others.remove(script)
        job = {"script": script, **job}
    if script or "module" in job:
        options = _options_for_script({**job, "args": list(args)} if args else job)
    elif args or job:
        raise WorkbenchError("--loop, --python and -- go with a SCRIPT. Give the script too.")
    else:
        options = _options_for_notebooks()
    options.append(f"--LabApp.extra_labextensions_path={EXTENSIONS / 'cells'}")
    if os.geteuid() == 0:  # as in many containers
        options.append("--allow-root")
    _let_jupyter_write()
    jupyterlab = OWN.command("from jupyterlab.labapp import main; sys.exit(main())")
    os.execv(sys.executable, [*jupyterlab, *options, *others])


def _script_among(words: Sequence[str]) -> str | None:
    """Return the script among these words. A folder, or an option's value, is not one."""
    for previous, word in zip(["", *words], words, strict=False):
        named = word.lower().endswith((".py", ".ipynb")) or (
            not previous and not os.path.isdir(word)
        )
        if named and not word.startswith("-") and previous != "--config":
            return word
    return None


def _options_for_notebooks() -> list[str]:
    options = [f"--LabApp.default_url=/lab/tree/{NOTEBOOKS}/workbench.ipynb"]
    if _is_writable(NOTEBOOKS.absolute()):
        _copy_notebooks(NOTEBOOKS)
        return options
    _bring_former_notebooks(spare := cache_folder("lab"), NOTEBOOKS / "workbench.ipynb")
    _copy_notebooks(spare / NOTEBOOKS)
    print(f"workbench: this is read-only, so the notebooks are in {spare}.", file=sys.stderr)
    return [*options, f"--ServerApp.root_dir={spare}"]


def _options_for_script(job: Mapping[str, Any]) -> list[str]:
    """Return Lab's options for the user's folder. The panel's notebook is written in the cache."""
    import nbformat

    from workbench.cli.contents import SHOWN_AS, FolderWithPanel
    from workbench.edit.sources import open_source
    from workbench.jobs.script.handing_back import folder_of
    from workbench.jobs.script.modules import find_module

    # Refused here, and not in the browser.
    source = open_source(find_module(job["module"])[1] if "module" in job else job["script"])
    ordered = sorted(job.items(), key=lambda item: item[0] not in ("script", "module", "args"))
    arguments = ", ".join(f"{name}={value!r}" for name, value in ordered)
    code = f"import os, workbench as wb\nos.chdir({os.getcwd()!r})\n"
    code += f"bench = wb.Workbench({arguments})\nbench"
    folder = cache_folder("lab", hashlib.sha256(ascii(code).encode()).hexdigest()[:12])
    _bring_former_notebooks(folder, Path(PANEL))
    kernel = {"name": "python3", "display_name": "Python 3 (ipykernel)", "language": "python"}
    try:
        notebook = nbformat.read(folder / PANEL, 4)  # any cells that the user added stay
    except (OSError, ValueError):
        notebook = nbformat.v4.new_notebook(metadata={"kernelspec": kernel})
    added = [cell for cell in notebook.cells if cell.source != code]
    notebook.cells = [nbformat.v4.new_code_cell(code), *added]
    atomic_write(folder / PANEL, nbformat.writes(notebook).encode())
    return [
        f"--ServerApp.root_dir={folder_of(source.path)}",
        f"--ServerApp.contents_manager_class={FolderWithPanel.__module__}.FolderWithPanel",
        f"--FolderWithPanel.panel={folder / PANEL}",
        f"--LabApp.default_url=/lab/tree/{SHOWN_AS}",
        f"--LabApp.extra_labextensions_path={EXTENSIONS / 'autorun'}",
    ]


def _bring_former_notebooks(folder: Path, main: Path) -> None:
    """Copy `main` and the notebooks near it from where version 0.1 kept them, the first time."""
    if (folder / main).exists() or not (former := former_cache()):
        return
    old = former / folder.relative_to(cache_folder())
    if os.path.isfile(old / main):  # or else it is a folder of the user's own
        for file in {*old.glob("*.ipynb"), *(old / main.parent).glob("*.ipynb")}:
            if not (copy := folder / file.relative_to(old)).exists():
                with writing(copy):
                    copy.parent.mkdir(exist_ok=True)
                    atomic_write(copy, file.read_bytes())


def _copy_notebooks(folder: Path) -> None:
    package = Path(workbench.__file__).parent
    shipped = next(filter(Path.is_dir, (package / NOTEBOOKS, package.parent / NOTEBOOKS)))
    with writing(folder):
        folder.mkdir(exist_ok=True)
    for file in shipped.glob("*.ipynb"):
        if not (folder / file.name).exists():  # the user's edits stay
            atomic_write(folder / file.name, file.read_bytes())


def _let_jupyter_write() -> None:
    """Move Jupyter's read-only folders to the cache, so it starts. Settings and kernels stay."""
    from jupyter_core import paths

    if not _is_writable(data := Path(paths.jupyter_data_dir())):
        searched = filter(None, (os.environ.get("JUPYTER_PATH"), str(data)))
        os.environ["JUPYTER_PATH"] = os.pathsep.join(searched)
        os.environ["JUPYTER_DATA_DIR"] = str(cache_folder("jupyter", "data"))
    if not _is_writable(config := Path(paths.jupyter_config_dir())):
        searched = filter(None, (os.environ.get("JUPYTER_CONFIG_PATH"), str(config)))
        os.environ["JUPYTER_CONFIG_PATH"] = os.pathsep.join(searched)
        os.environ["JUPYTER_CONFIG_DIR"] = str(cache_folder("jupyter", "config"))


def _is_writable(folder: Path) -> bool:
    """Whether the folder could be written to, once made."""
    return os.access(next(filter(os.path.exists, (folder, *folder.parents)), "."), os.W_OK)
