"""Points TensorFlow's file calls at local copies of URLs, and at any shadow tree."""

import functools
import importlib
import inspect
import os
import re
from typing import Any

from workbench.runtime.guard.patching import replace_everywhere
from workbench.runtime.guard.redirect import Function, locate, redirected, use_of_mode
from workbench.runtime.guard.refusal import refuse
from workbench.runtime.guard.remote_files import RemoteFiles
from workbench.runtime.guard.shadow import ShadowTree, ThreadState, Use, announce

# Under tensorflow.python: a function or method, and what it does to each argument that is a path.
_TENSORFLOW: dict[str, dict[str, dict[str, Use]]] = {
    "ops.gen_io_ops": {
        "read_file": {"filename": Use.READ},
        "write_file": {"filename": Use.OVERWRITE},
        "restore_v2": {"prefix": Use.READ},
    },
    "ops.gen_dataset_ops": {
        "tf_record_dataset": {"filenames": Use.READ},
        "tf_record_dataset_v2": {"filenames": Use.READ},
        "text_line_dataset": {"filenames": Use.READ},
        "fixed_length_record_dataset_v2": {"filenames": Use.READ},
        "cache_dataset": {"filename": Use.CREATE},
        "cache_dataset_v2": {"filename": Use.CREATE},
    },
    "ops.gen_experimental_dataset_ops": {
        "csv_dataset": {"filenames": Use.READ},
        "csv_dataset_v2": {"filenames": Use.READ},
        "load_dataset": {"path": Use.READ},
        "save_dataset": {"path": Use.UPDATE},
        "save_dataset_v2": {"path": Use.UPDATE},
        "snapshot_dataset_v2": {"path": Use.UPDATE},
        "dataset_to_tf_record": {"filename": Use.OVERWRITE},
    },
    "ops.gen_lookup_ops": {"initialize_table_from_text_file_v2": {"filename": Use.READ}},
    "ops.gen_summary_ops": {"create_summary_file_writer": {"logdir": Use.UPDATE}},
    "checkpoint.functional_saver": {"MultiDeviceSaver.save": {"file_prefix": Use.UPDATE_ALL}},
    "training.py_checkpoint_reader": {"NewCheckpointReader": {"filepattern": Use.READ}},
    "saved_model.save": {"save_and_return_nodes": {"export_dir": Use.UPDATE}},
    "saved_model.load": {"load_partial": {"export_dir": Use.READ}},
    "lib.io.tf_record": {
        "TFRecordWriter.__init__": {"path": Use.OVERWRITE},
        "tf_record_iterator": {"path": Use.READ},
    },
}
# What tf.io.gfile calls, with the use of each leading argument.
_GFILE = {
    "BufferedInputStream": [Use.READ],
    "FileExists": [Use.READ],
    "IsDirectory": [Use.READ],
    "Stat": [Use.READ],
    "CreateDir": [Use.CREATE],
    "RecursivelyCreateDir": [Use.CREATE],
    "DeleteFile": [Use.UNLINK],
    "DeleteRecursively": [Use.DELETE_TREE],
    "CopyFile": [Use.READ, Use.UPDATE],
    "RenameFile": [Use.UNLINK, Use.UNLINK],
}


class _Files:
    """Locates TensorFlow's paths, which may be URLs, lists or tensors."""

    def __init__(self, tree: ShadowTree | None, remote: RemoteFiles, tf: Any) -> None:
        self._tree, self._remote, self._tf = tree, remote, tf
        self.thread = tree.thread if tree else ThreadState()

    def locate(self, path: str, use: Use = Use.READ) -> str:
        if not self._tree:
            announce(path, use)
            return self._remote.locate(path, use)
        return self._tree.locate(self._remote.locate(path.removeprefix("file://"), use), use)

    def translate(self, path: Any, use: Use) -> Any:
        tf = self._tf
        if isinstance(path, str | bytes | os.PathLike):
            return locate(self, path, use)
        if use is Use.READ and not self._tree and not self._remote.written:
            return path
        value = tf.get_static_value(path) if tf.is_tensor(path) else path
        if value is not None:
            value = value.tolist() if hasattr(value, "tolist") else value
            return tf.constant(tf.nest.map_structure(lambda one: locate(self, one, use), value))
        if use is Use.READ:
            return self._read_in_graph(path, self._tree) if self._tree else path
        if use is Use.UPDATE_ALL:
            return path  # a SavedModel's own saving function, which is traced and never run
        if not self._tree:
            return tf.strings.regex_replace(
                path, r"^(gs|s3|hdfs|az)://", rf"{self._remote.root}/\1/"
            )
        refuse(
            "writes to a path that is computed inside a graph, which cannot be redirected on "
            "this system. Write it outside tf.function and Dataset.map."
        )

    def matches(self, pattern: str, match: Function) -> list[str]:
        """Return the paths that `match` finds, as the script sees them: they may give labels."""
        located = self._remote.locate(pattern, Use.READ)
        if not self._tree or located != pattern or "://" in pattern:
            return [self._remote.shown(os.fsdecode(each)) for each in match(located)]
        located = self._tree.locate_pattern(pattern)
        found = [self._tree.shown(os.fsdecode(each)) for each in match(located)]
        if located == pattern or pattern.startswith("/"):
            return found
        start = "./" if os.path.dirname(pattern) in ("", ".") else ""
        return [start + os.path.relpath(each) for each in found]

    def children(self, folder: str, get_children: Function) -> list[str]:
        if self._tree and "://" not in folder and os.path.isdir(folder):
            return self._tree.listing(folder)
        return list(map(os.fsdecode, get_children(self.locate(folder))))

    def _read_in_graph(self, path: Any, tree: ShadowTree) -> Any:
        """Redirect a path tensor's reads. It is left alone unless the script has written files."""
        strings, detours = self._tf.strings, tree.detours()
        here = os.getcwd()
        if not tree.written and not any(here.startswith(way + "/") for way, _, _ in detours):
            return path
        if not detours:
            return strings.regex_replace(path, "^/", _literal(tree.root + "/"))
        path = strings.regex_replace(path, r"^(\./)?([^/:]+(/|$))", _literal(here) + r"/\2")
        for _ in range(here.count("/")):
            path = strings.regex_replace(path, r"/[^/]+/\.\./", "/", replace_global=False)
        located = strings.regex_replace(path, "^/", _literal(tree.root + "/"))
        for way, real, names in detours:
            start, own = re.escape(way + "/"), "|".join(map(re.escape, names)) or "/"
            untouched = strings.regex_full_match(path, f"{start}.*") & ~strings.regex_full_match(
                path, f"{start}({own})(/.*)?"
            )
            behind = strings.regex_replace(path, f"^{start}", _literal(real + "/"))
            located = self._tf.where(untouched, behind, located)
        return located


def _literal(text: str) -> str:
    return text.replace("\\", "\\\\")


def install(tree: ShadowTree | None, remote: RemoteFiles, tf: Any) -> None:
    def module(name: str) -> Any:
        return importlib.import_module(f"tensorflow.python.{name}")

    files = _Files(tree, remote, tf)
    new: dict[Any, Function] = {}
    for module_name, functions in _TENSORFLOW.items():
        for dotted, arguments in functions.items():
            *classes, name = dotted.split(".")
            owner = functools.reduce(getattr, classes, module(module_name))
            if not hasattr(owner, name):  # an operation that came with a later TensorFlow
                continue
            function = old = getattr(owner, name)
            for keyword, use in arguments.items():
                position = list(inspect.signature(old).parameters).index(keyword)
                function = redirected(files, function, position, keyword, use, _Files.translate)
            setattr(owner, name, function)
            new[old] = function

    def profile_folder(files: _Files, logdir: Any, use: Use) -> str:
        located = files.locate(os.path.join(os.fsdecode(logdir), "plugins", "profile"), use)
        return os.path.dirname(os.path.dirname(located))

    start = module("profiler.profiler_v2").start
    new[start] = redirected(files, start, 0, "logdir", Use.UPDATE, profile_folder)

    native = module("lib.io._pywrap_file_io")
    for name, uses in _GFILE.items():
        for position, use in enumerate(uses):
            setattr(native, name, redirected(files, getattr(native, name), position, "", use))
    native.WritableFile = redirected(
        files, native.WritableFile, 0, "", lambda _, mode: use_of_mode(os.fsdecode(mode))
    )
    glob, get_children = native.GetMatchingFiles, native.GetChildren
    native.GetMatchingFiles = lambda pattern: [
        os.fsencode(match) for match in files.matches(os.fsdecode(pattern), glob)
    ]
    native.GetChildren = lambda folder: [
        os.fsencode(name) for name in files.children(os.fsdecode(folder), get_children)
    ]
    matching_files = module("ops.gen_io_ops").matching_files

    @functools.wraps(matching_files)
    def matching(pattern: Any, name: str | None = None) -> Any:
        if (value := tf.get_static_value(tf.convert_to_tensor(pattern))) is not None and (
            tree or remote.written
        ):
            patterns = tf.nest.flatten(value.tolist() if hasattr(value, "tolist") else value)
            found = [x for each in patterns for x in files.matches(os.fsdecode(each), glob)]
            return tf.constant(sorted(map(os.fsencode, found)), tf.string)
        found = matching_files(files.translate(pattern, Use.READ), name)
        return tf.strings.regex_replace(found, f"^({re.escape(tree.root)})+", "") if tree else found

    new[matching_files] = tf.autograph.experimental.do_not_convert(matching)
    replace_everywhere(new)
