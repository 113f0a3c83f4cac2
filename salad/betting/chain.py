"""The ledger's hash chain: appends linked files, exports their public part, and detects alterations.

An entry's hash is the SHA-256 of its public line: one line of JSON with its forecasts, the previous entry's hash and
the digest of its whole file. A random salt in the file keeps that digest from revealing its books or stakes.
"""

import hashlib
import json
import re
import secrets
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from salad.utils.errors import InputError
from salad.utils.workspace import (
    CorruptDocumentError,
    DocumentSchema,
    Home,
    Workspace,
    read_document,
    write_atomically,
    write_document,
)

HEAD_FILE = "ledger-head.json"
SHORT_HASH_LENGTH = 32
ALTERED_STATUSES = ("changed", "removed", "inserted")
_CHAINED_NAME = re.compile(r"\d{8}T\d{6}-(\d{6,})-[0-9a-f]{12}\.json")
_PUBLIC_FIELDS = ("sequence", "previous_hash", "issued_utc", "date", "kind", "config", "model")
_PUBLIC_GAME_FIELDS = ("game_id", "start_utc", "home", "away", "p_home")


class Link(NamedTuple):
    """A chained entry's position, counted from 1, its hash and its file name."""

    sequence: int
    hash: str
    file: str


class _Head(DocumentSchema):
    """The newest link. It is stored outside the ledger's directory, so that removal of the newest entry shows."""

    sequence: int
    hash: str
    file: str


class _ParsedEntry(NamedTuple):
    """A chained entry whose content matches the hash in its file name."""

    link: Link
    previous: Link
    public_line: str
    unchained_digests: dict[str, str]


_GENESIS = Link(0, "", "")


def list_entry_paths(workspace: Workspace) -> list[Path]:
    """Return the ledger's files, oldest first. Each name starts with the time of issue."""
    return sorted((workspace.root / "ledger").glob("[0-9]*.json"), key=lambda path: path.name)


def append_document(workspace: Workspace, document: dict[str, Any]) -> None:
    """Write `document` as the next entry. The first entry also records the digest of every unchained file."""
    with workspace.lock("ledger-chain"):
        previous = read_head(workspace) or _GENESIS
        document = document | {
            "sequence": previous.sequence + 1,
            "previous_hash": previous.hash,
            "previous_file": previous.file,
            "salt": secrets.token_hex(16),
        }
        if previous is _GENESIS:
            paths = list_entry_paths(workspace)
            document["unchained"] = {path.name: _hash_content(path.read_bytes()) for path in paths}
        content = json.dumps(document, indent=1).encode()
        link = _parse_content(content).link
        write_atomically(workspace.root / "ledger" / link.file, content)
        write_document(workspace.root / HEAD_FILE, link._asdict(), _Head.newest_format)


def read_head(workspace: Workspace) -> Link | None:
    """Return the newest link, or None if no entry is chained.

    The stored head lags behind the entries if a run was killed between its two writes.
    """
    head = _read_stored_head(workspace)
    for path in list_entry_paths(workspace):
        if _parse_sequence(path) > head.sequence and (entry := _read_entry(path)):
            head = entry.link
    return None if head is _GENESIS else head


def export_ledger(home: Home = None) -> str:
    """Export the public part of every chained entry, from which a reader can verify the forecasts.

    Parameters
    ----------
    home : str or pathlib.Path, optional
        The workspace. The default is `SALAD_HOME`, or else the platform's user data directory.

    Returns
    -------
    str
        JSON Lines, oldest first, without prices, books, stakes or bankroll. The SHA-256 of each line is the
        `previous_hash` of the next. An altered entry is omitted, which leaves a visible break.

    Examples
    --------
    >>> salad.export_ledger()
    ''
    """
    paths = sorted(filter(_parse_sequence, list_entry_paths(Workspace.from_home(home))), key=_parse_sequence)
    return "".join(f"{entry.public_line}\n" for entry in map(_read_entry, paths) if entry)


def verify_ledger(home: Home = None, known_hash: str | None = None) -> pd.DataFrame:
    """Check the ledger's hash chain for entries that were changed, removed or inserted.

    Parameters
    ----------
    home : str or pathlib.Path, optional
        The workspace. The default is `SALAD_HOME`, or else the platform's user data directory.
    known_hash : str, optional
        A hash from a notification or the site, or at least its first 12 digits. It is reported as `removed` unless
        an entry has it, which detects a chain that was rewritten as a whole.

    Returns
    -------
    pandas.DataFrame
        One row per entry: `sequence`, `file`, `hash` and `status`, which is `ok`, `changed`, `removed`, `inserted`,
        or `unchained` for an entry that predates the chain.

    Examples
    --------
    >>> salad.verify_ledger().columns.tolist()
    ['sequence', 'file', 'hash', 'status']
    """
    if known_hash is not None and not re.fullmatch(r"[0-9a-f]{12,64}", known_hash):
        raise InputError(f"The hash must be 12 to 64 lowercase hexadecimal digits, not '{known_hash}'.")
    workspace = Workspace.from_home(home)
    paths = list_entry_paths(workspace)
    entries = {path: _read_entry(path) for path in paths if _parse_sequence(path)}
    chained_rows = _verify_chained_entries(entries, _read_stored_head(workspace))

    first = next((entry for entry in entries.values() if entry and entry.link.sequence == 1), None)
    rows = _verify_unchained_files([path for path in paths if path not in entries], first) + chained_rows
    if known_hash and not any(entry.link.hash.startswith(known_hash) for entry in entries.values() if entry):
        rows.append((None, "", known_hash, "removed"))
    report = pd.DataFrame(rows, columns=["sequence", "file", "hash", "status"])
    return report.astype({"sequence": "Int64", "file": "str", "hash": "str", "status": "str"})


def describe_alterations(report: pd.DataFrame) -> list[str]:
    """Return a sentence for each altered entry in `report`, a result of `verify_ledger`."""
    return [
        f"Entry {row.file or row.hash or row.sequence} was {row.status}."
        for row in report[report["status"].isin(ALTERED_STATUSES)].itertuples()
    ]


def _verify_chained_entries(entries: dict[Path, _ParsedEntry | None], head: Link) -> list[tuple]:
    """Return a row for each of `entries`, and for each missing one, by following the links back from `head`."""
    paths_by_sequence = defaultdict(list)
    for path in entries:
        paths_by_sequence[_parse_sequence(path)].append(path)
    last_sequence = max([head.sequence, *(entry.link.sequence for entry in entries.values() if entry)])

    rows: list[tuple] = []
    expected = None  # the link that the following entry records, if that entry is readable
    for sequence in range(last_sequence, 0, -1):
        expected = head if sequence == head.sequence else expected
        candidates = paths_by_sequence.pop(sequence, [])
        if not candidates:
            rows.append((sequence, expected.file if expected else "", "", "removed"))
            expected = None
            continue
        expected_file = expected.file if expected else ""
        path = max(candidates, key=lambda path: (path.name == expected_file, bool(entries[path])))
        entry = entries[path]
        rows += [(sequence, other.name, "", "inserted") for other in candidates if other != path]
        is_intact = entry is not None and expected in (None, entry.link)
        rows.append((sequence, path.name, entry.link.hash if entry else "", "ok" if is_intact else "changed"))
        expected = entry.previous if entry else None

    # These follow the head, but their content does not match their names.
    trailing = [(None, path.name, "", "inserted") for paths in paths_by_sequence.values() for path in paths]
    return rows[::-1] + trailing


def _verify_unchained_files(paths: list[Path], first: _ParsedEntry | None) -> list[tuple]:
    """Return a row for each of `paths`, compared with the digests in the `first` chained entry if there is one."""
    if first is None:
        return [(None, path.name, "", "unchained") for path in paths]
    statuses = dict.fromkeys(first.unchained_digests, "removed")
    for path in paths:
        if path.name not in first.unchained_digests:
            statuses[path.name] = "inserted"
        elif first.unchained_digests[path.name] != _hash_content(path.read_bytes()):
            statuses[path.name] = "changed"
        else:
            statuses[path.name] = "unchained"
    return [(None, name, "", status) for name, status in sorted(statuses.items())]


def _read_stored_head(workspace: Workspace) -> Link:
    try:
        head = read_document(workspace.root / HEAD_FILE, _Head)
    except FileNotFoundError, CorruptDocumentError:
        return _GENESIS
    return Link(head["sequence"], head["hash"], head["file"])


def _parse_sequence(path: Path) -> int:
    """Return the sequence number in the name of `path`, or 0 if the entry is unchained."""
    match = _CHAINED_NAME.fullmatch(path.name)
    return int(match[1]) if match else 0


def _read_entry(path: Path) -> _ParsedEntry | None:
    """Return the chained entry at `path`, or None if it is unreadable or does not match its file name."""
    try:
        entry = _parse_content(path.read_bytes())
    except ValueError, KeyError, TypeError, RecursionError:
        return None
    return entry if entry.link.file == path.name else None


def _parse_content(content: bytes) -> _ParsedEntry:
    """Compute the hash and the file name of an entry from its `content`. Changing this breaks every stored chain."""
    document = json.loads(content)
    public = {name: document[name] for name in _PUBLIC_FIELDS}
    public["games"] = [{name: game[name] for name in _PUBLIC_GAME_FIELDS} for game in document["games"]]
    public["file_sha256"] = _hash_content(content)
    public_line = json.dumps(public, separators=(",", ":"))

    entry_hash = _hash_content(public_line.encode())
    sequence = document["sequence"]
    file_name = f"{pd.Timestamp(document['issued_utc']):%Y%m%dT%H%M%S}-{sequence:06}-{entry_hash[:12]}.json"
    return _ParsedEntry(
        Link(sequence, entry_hash, file_name),
        Link(sequence - 1, document["previous_hash"], document["previous_file"]),
        public_line,
        document.get("unchained", {}),
    )


def _hash_content(content: bytes) -> str:
    """Return the SHA-256 of `content`, ignoring the line endings that Git may convert on Windows."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()
