"""Studies that version 0.1 saved are still found, and known as those of the same job."""

import shutil
from pathlib import Path

import pytest

import workbench as wb
from workbench.common.folders import cache_folder
from workbench.outline.script import Script
from workbench.outline.user_script import UserScript
from workbench.studies.storage import migration

SAVED = Path(__file__).with_name("study-1.json")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path))


def generated(cache, listing):
    return Script("", f'LISTING = "{cache}/data/{listing}/train.json"', "", "", "", listing)


def test_the_keys_are_those_that_the_release_gave(monkeypatch):
    monkeypatch.setattr(migration, "former_cache", lambda: Path("/disk"))
    own = UserScript(path="/p/a.py", texts={"/p/a.py": "x = 1\n"}, arguments=("-n",), folder="/p")
    assert {own.key, "8937448a1b909622"} <= set(migration.keys_of(own))
    assert "db0ee25407fa60b7" in migration.keys_of(generated(cache_folder(), "files-1"))


@pytest.mark.parametrize(
    ("image", "same"), [("{}/data/sample/a.jpg", True), ("/mine/a.jpg", False)]
)
def test_only_images_in_the_cache_may_have_a_listing_of_another_name(tmp_path, image, same):
    scripts = []
    for cache, name in ((tmp_path, f"files-{'a' * 20}"), (cache_folder(), f"files-{'b' * 20}")):
        (folder := cache / "data" / name).mkdir(parents=True)
        (folder / "train.json").write_text(f'[["{image.format(cache)}", 0]]')
        scripts.append(generated(cache, name))
    assert (scripts[0].key in migration.keys_of(scripts[1])) == same


def test_the_latest_study_is_found_among_the_users_files(tmp_path):
    (folder := tmp_path / "studies").mkdir()
    shutil.copy(SAVED, folder / "20250101-000000-abcdef.json")
    for name in ("notes.json", "20250102-000000-abcdef.json"):
        (folder / name).write_text("{}")
    assert wb.load().to_dict() == wb.load(SAVED).to_dict()
