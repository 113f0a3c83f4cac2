import json
import os
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

import salad
from salad.cache import Cache
from salad.data import partitions, store as store_module
from salad.data.partitions import Chunk
from salad.data.price_merging import merge_prices, remove_prices
from salad.data.store import FORMAT_VERSION, Store
from salad.data.tables import Tables
from salad.experiments.status import clear_problems
from salad.utils.errors import InputError, NotEnoughDataError, StoreError
from salad.utils.hashing import hash_values
from salad.utils.workspace import Workspace

UNPRIVILEGED_UID = 65534


@pytest.fixture
def store(home):
    return Store(Workspace(home))


@pytest.fixture(scope="module")
def small_tables():
    return salad.simulate_league(seasons=2, teams=4, games_per_team=6, seed=1).tables


@pytest.fixture
def small_store(small_tables, tmp_path):
    """The store of the default workspace, whose tables are exported to `tmp_path / "backup"`."""
    store = Store(Workspace.from_home())
    store.update(lambda _: small_tables)
    salad.export_tables(tmp_path / "backup")
    return store


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def make_price_change(source):
    def add_price(tables):
        return tables.merge_frames({"odds": tables.read("odds").head(1).assign(source=source)})

    return add_price


def truncate_file(path):
    os.truncate(path, path.stat().st_size // 2)


def flip_byte(path):
    content = bytearray(path.read_bytes())
    content[100] ^= 1
    path.write_bytes(content)


def test_empty_workspace_error_lists_the_commands_that_fill_it(tmp_path):
    with pytest.raises(NotEnoughDataError, match=r"salad sync.*salad import.*salad demo"):
        salad.load_tables(tmp_path)


def test_snapshot_is_unaffected_by_later_writes_and_superseded_files_are_deleted(store, league):
    snapshot = store.load()
    after = store.update(make_price_change("mine"))
    assert snapshot == league.tables
    assert len(store.load().read("odds")) == len(snapshot.read("odds")) + 1
    assert len(list(store.directory.glob("*.parquet"))) == len(after.parts)


def test_write_that_fails_before_the_manifest_changes_nothing(store, league, monkeypatch):
    def raise_disk_full(*_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(store_module, "write_document", raise_disk_full)
        store.update(make_price_change("lost"))
    assert store.load() == league.tables
    after = store.update(make_price_change("kept"))
    assert len(list(store.directory.glob("*.parquet"))) == len(after.parts)


def test_concurrent_writers_lose_nothing(store):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(store.update, map(make_price_change, "abc")))
    assert set("abc") <= set(store.load().read("odds").source)


def test_write_during_a_load_is_not_reported_as_damage(store, home, monkeypatch):
    read_chunks = store._read_chunks

    def write_then_read(files):
        monkeypatch.setattr(store, "_read_chunks", read_chunks)
        Store(Workspace(home)).update(make_price_change("concurrent"))
        return read_chunks(files)

    monkeypatch.setattr(store, "_read_chunks", write_then_read)
    tables = store.load()
    assert not tables.damaged_files and "concurrent" in set(tables.read("odds").source)


def test_newer_format_is_rejected_without_changes(store, home):
    store.manifest.write_text(json.dumps({"format_version": FORMAT_VERSION + 1}))
    before = read_files(home)
    for use_store in (store.load, lambda: store.update(make_price_change("mine"))):
        with pytest.raises(StoreError, match="Upgrade Salad"):
            use_store()
    assert read_files(home) == before


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("games", truncate_file),
        ("skaters", flip_byte),
        ("goalies", Path.unlink),
        ("events", truncate_file),
        ("players", flip_byte),
        ("book_prices", truncate_file),
    ],
)
@pytest.mark.slow
def test_damaged_file_costs_only_its_rows_until_they_are_imported(
    small_store, small_tables, tmp_path, caplog, name, damage
):
    path = max(small_store.directory.glob(f"{name}-*"))
    damage(path)
    tables = salad.load_tables()
    (file,) = tables.damaged_files
    assert path.name in caplog.text and path.name in salad.status().notes["Damaged"]
    assert tables.parts == {
        key: part for key, part in small_tables.parts.items() if key != (name, file.season)
    }
    assert (tables.describe_damaged_inputs() is None) == (name == "book_prices")

    small_store.update(make_price_change("unrelated"))
    assert small_store.load().damaged_files == (file,)
    with pytest.raises(InputError, match="may hold their rows"):
        salad.export_tables(tmp_path / "backup")

    salad.import_tables(tmp_path / "backup")
    restored = Store(Workspace.from_home()).load()
    assert not restored.damaged_files and restored.compute_fingerprint() == small_tables.compute_fingerprint()
    assert len(restored.read("odds")) == len(small_tables.read("odds")) + 1


def test_damage_persists_through_a_partial_restore_and_the_file_can_be_copied_back(small_store, small_tables):
    path = max(small_store.directory.glob("skaters-*"))
    content = path.read_bytes()
    truncate_file(path)
    skaters = small_tables.read("skaters")
    corrected = skaters[skaters.game_id == skaters.game_id.max()].assign(hits=99)
    assert small_store.update(lambda tables: tables.merge_frames({"skaters": corrected})).damaged_files

    path.write_bytes(content)
    assert small_store.load() == small_tables.merge_frames({"skaters": corrected})


def test_clear_problems_accepts_the_loss_and_deletes_the_file(small_store):
    path = max(small_store.directory.glob("book_prices-*"))
    truncate_file(path)
    assert clear_problems() == 1
    assert not path.exists() and "Damaged" not in salad.status().notes


@pytest.mark.parametrize(
    "text", ["", "[]", '{"format_version": 1}', '{"format_version": 1, "simulated": true, "parts": [[1]]}']
)
def test_damaged_manifest_is_rebuilt_from_the_files(store, league, caplog, text):
    store.manifest.write_text(text)
    assert store.load() == league.tables and "manifest.json is missing or damaged" in caplog.text
    store.update(lambda tables: tables)
    caplog.clear()
    assert store.load() == league.tables and not caplog.text


def test_foreign_manifest_is_not_overwritten(small_tables, tmp_path):
    store = Store(Workspace(tmp_path))
    store.directory.mkdir()
    store.manifest.write_text("mine")
    with pytest.raises(StoreError, match=r"manifest\.json is damaged"):
        store.update(lambda _: small_tables)
    assert store.manifest.read_text() == "mine"


@contextmanager
def deny_writes(directory):
    """Remove the write permissions under `directory`, and root's privilege of ignoring them."""
    paths = [directory, *directory.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    uid = os.geteuid()
    os.seteuid(uid or UNPRIVILEGED_UID)
    try:
        with pytest.raises(PermissionError):
            (directory / "probe").touch()
        yield
    finally:
        os.seteuid(uid)
        for path in paths:
            path.chmod(0o755)


@pytest.mark.skipif(not hasattr(os, "seteuid"), reason="needs POSIX permissions")
def test_read_only_workspace_is_read_and_exported(small_store, small_tables, cli):
    key = hash_values("entry")
    Cache.from_workspace(small_store.workspace).put(key, "cached")
    # An unprivileged user cannot enter pytest's directories, and may be unable to import modules.
    assert cli("status").status == 0
    with tempfile.TemporaryDirectory() as root:
        Path(root).chmod(0o777)
        home = shutil.copytree(small_store.workspace.root, Path(root) / "home")
        with deny_writes(home):
            assert salad.load_tables(home) == small_tables
            assert cli("status", "--home", home).status == 0
            assert cli("export", Path(root) / "export", "--home", home).status == 0
            cache = Cache.from_workspace(Workspace(home))
            assert [cache.fetch(each, lambda: "computed") for each in (key, key[::-1])] == [
                "cached",
                "computed",
            ]
            assert "is read-only" in cli("import", Path(root) / "export", "--home", home).err
        salad.import_tables(Path(root) / "export", Path(root) / "copy")
        assert (
            salad.load_tables(Path(root) / "copy").compute_fingerprint() == small_tables.compute_fingerprint()
        )


def test_price_write_decodes_and_replaces_only_the_chunk_of_its_game(small_tables, tmp_path, monkeypatch):
    monkeypatch.setattr(partitions, "MAX_CHUNK_ROWS", 10)
    prices = small_tables.read("book_prices")
    store = Store(Workspace(tmp_path))
    before = store.update(
        lambda _: small_tables.drop_table("book_prices").merge_frames({"book_prices": prices})
    )
    price_chunks = {
        chunk for (name, _), part in before.parts.items() if name == "book_prices" for chunk in part.chunks
    }
    paths_before = set(store.directory.iterdir())

    decoded = set()
    decode = Chunk.decode
    monkeypatch.setattr(
        Chunk, "decode", lambda self, columns=None: decoded.add(self) or decode(self, columns)
    )
    offer = prices[20:22].set_axis([0, 0]).assign(book="mine", origin="mine.csv", timing_stated=True)
    store.update(lambda tables: merge_prices(tables, offer)[0])
    assert len(price_chunks) > 5 and len(decoded & price_chunks) == 1
    assert len(paths_before - set(store.directory.iterdir())) == 1

    store.manifest.unlink()
    assert len(store.load().read("book_prices")) == len(prices) + 2
    assert remove_prices(store.load(), "mine.csv", None).read("book_prices").equals(prices)
    assert remove_prices(store.load(), None, None).read("book_prices").book.tolist() == ["mine"] * 2


@settings(max_examples=10)
@given(seeds=st.lists(st.integers(0, 1000), min_size=1, max_size=4), max_rows=st.integers(5, 40))
@pytest.mark.slow
def test_chunked_prices_equal_unchunked_prices(small_tables, seeds, max_rows):
    prices = small_tables.read("book_prices")
    batches = [prices.sample(25, random_state=seed).assign(price=100.0 + seed) for seed in seeds]

    def merge_batches():
        tables = Tables()
        for batch in batches:
            tables = tables.merge_frames({"book_prices": batch})
        return tables

    expected = merge_batches().read("book_prices")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(partitions, "MAX_CHUNK_ROWS", max_rows)
        chunked = merge_batches()
    assert chunked.read("book_prices").equals(expected)
    assert pd.concat(chunked.iterate_frames("book_prices"), ignore_index=True).equals(expected)
    game_ids = prices.game_id.unique()[::3]
    expected_rows = expected[expected.game_id.isin(game_ids)].reset_index(drop=True)
    assert chunked.read_game_rows("book_prices", game_ids).equals(expected_rows)
