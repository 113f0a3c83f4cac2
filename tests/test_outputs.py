"""The overwrite guard replaces and deletes only what the workspace wrote and nobody has changed."""

import hashlib

import pytest

from salad.utils import outputs as outputs_module
from salad.utils.errors import InputError
from salad.utils.outputs import Outputs


@pytest.fixture
def outputs(tmp_path):
    return Outputs(tmp_path / "home")


def test_write_overwrites_own_file_but_not_edited_file(outputs, tmp_path):
    path = tmp_path / "new" / "scores.csv"
    for content in ("first", "second", "second", b"third"):
        outputs.write(path, content)
    assert path.read_text() == "third"
    assert len(list(outputs.receipts.iterdir())) == 1, "receipts of replaced content are deleted"

    path.write_text("mine")
    with pytest.raises(InputError, match="would overwrite"):
        outputs.write(path, "fourth")
    assert path.read_text() == "mine"


def test_remove_deletes_only_unmodified_own_files(outputs, tmp_path):
    directory = tmp_path / "site"
    for name in ("stale", "edited", "kept"):
        outputs.write(directory / name, "page")
    (directory / "edited").write_text("mine")
    (directory / "copy").write_text("page")
    (directory / "link").symlink_to(directory / "kept")
    Outputs(tmp_path / "another home").write(directory / "theirs", "page")

    outputs.remove(directory / name for name in ("stale", "edited", "copy", "link", "theirs", "absent"))
    assert {path.name for path in directory.iterdir()} == {"edited", "kept", "copy", "link", "theirs"}
    assert outputs.is_owned(directory / "kept")


def test_adopt_requires_matching_content_hash(outputs, tmp_path):
    recorded = [hashlib.sha256(b"page").hexdigest()]
    (tmp_path / "unchanged").write_text("page")
    (tmp_path / "edited").write_text("mine")
    for name in ("unchanged", "edited", "absent"):
        outputs.adopt(tmp_path / name, recorded)
    assert outputs.is_owned(tmp_path / "unchanged")
    assert not outputs.is_owned(tmp_path / "edited")


def test_interrupted_write_keeps_old_file_and_receipt(outputs, tmp_path, monkeypatch):
    path = tmp_path / "scores.csv"
    outputs.write(path, "old")
    write_atomically = outputs_module.write_atomically

    def interrupt_file_write(target, content):
        if target == path:
            raise KeyboardInterrupt
        write_atomically(target, content)

    monkeypatch.setattr(outputs_module, "write_atomically", interrupt_file_write)
    with pytest.raises(KeyboardInterrupt):
        outputs.write(path, "new")
    assert path.read_text() == "old"
    assert outputs.is_owned(path)
