"""Seeded scripts write, move, link and delete all over a home.

The home must be unchanged, and the script must have seen what it sees with no guard.
"""

import random
import shutil
from difflib import unified_diff

import pytest

FOLDERS = [".cache/kagglehub/pets", ".keras/models", "tensorflow_datasets", "work/logs", "many"]
NAMES = ["a", "b", "sub", "sub/a", "link", "link/a", "up", "new", "new/a"]
ACTIONS = [
    "write({a}, 'w')",
    "write({a}, 'a')",
    "write({a}, 'x')",
    "os.truncate({a}, 1)",
    "os.makedirs({a})",
    "os.remove({a})",
    "os.rmdir({a})",
    "shutil.rmtree({a})",
    "os.replace({a}, {b})",
    "shutil.copyfile({a}, {b})",
    "os.symlink(os.path.abspath({a}), {b})",
    "os.path.islink({a}) or os.link({a}, {b} + '.hard') or os.remove({b} + '.hard')",
    "os.chmod({a}, 0o750)",
    "os.utime({a}, (1, 1))",
    "sorted(os.listdir({a}))[:9]",
    "open({a}).read()",
    "os.path.islink({a}), os.path.isdir({a}), os.path.exists({a})",
]
HEAD = """
import os, shutil
home = os.path.expanduser("~")
def write(path, mode):
    with open(path, mode) as file:
        file.write(mode)
def attempt(action):
    try:
        print(action())
    except OSError:
        print("failed")
os.chdir(home + {start!r})
# Under redirection, a link in a folder without writes leads to the user's own version of a file.
for folder in {folders}:
    write(f"{{home}}/{{folder}}/first", "w")
"""
TAIL = """
for top, folders, files in os.walk(home):
    folders.sort()
    print(top, folders, [(x, os.path.isfile(f"{top}/{x}") and open(f"{top}/{x}").read())
                         for x in sorted(files)])
"""


def furnish(home):
    shutil.rmtree(home)
    for name in FOLDERS:
        (home / name / "sub").mkdir(parents=True)
        for file in ("a", "b", "sub/a"):
            (home / name / file).write_text(f"{name}/{file}")
        (home / name / "link").symlink_to(home / "many/sub")
        (home / name / "up").symlink_to("sub/a")
    for number in range(40):
        (home / "many" / f"z{number}").touch()


def generated(seed):
    dice = random.Random(seed)
    start = dice.choice(["work", "many"])

    def path():
        folder = dice.choice(FOLDERS)
        # The working folder itself stays where it is.
        whole = dice.random() < 0.1 and folder != start
        name = folder if whole else f"{folder}/{dice.choice(NAMES)}"
        relative = name.removeprefix(f"{start}/") if name.startswith(f"{start}/") else f"../{name}"
        return dice.choice([f"home + {'/' + name!r}", repr(relative)])

    actions = [dice.choice(ACTIONS).format(a=path(), b=path()) for _ in range(80)]
    lines = [f"print({action!r}); attempt(lambda: ({action}))" for action in actions]
    return HEAD.format(start=f"/{start}", folders=FOLDERS) + "\n".join(lines) + TAIL


def check(project, seeds):
    for seed in seeds:
        furnish(project.home)
        # So that `many` counts as a large folder.
        guarded = project.run(generated(seed), before="guard.shadow.LARGE = 40")
        plain = project.run(generated(seed), guarded=False)
        assert guarded == plain, "\n".join(unified_diff(plain.split("\n"), guarded.split("\n")))


def test_a_home_is_unchanged(project):
    check(project, range(6))


@pytest.mark.long
def test_a_home_is_unchanged_by_many_more(project):
    check(project, range(6, 150))
