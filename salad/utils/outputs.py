"""The overwrite guard for output files outside the workspace."""

import hashlib
from collections.abc import Collection, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

from salad.utils.errors import InputError
from salad.utils.hashing import hash_values
from salad.utils.workspace import Home, Workspace, write_atomically


class Outputs:
    """Writes and deletes files outside the workspace, but never one that Salad did not write or that was edited.

    For each file that Salad writes, the workspace keeps a receipt: an empty file that is named after the path and
    the content. A file without a matching receipt is the user's.
    """

    def __init__(self, home: Home) -> None:
        workspace = Workspace.from_home(home)
        if workspace.is_read_only:  # the receipts then last only as long as this object
            self._temporary_home = TemporaryDirectory()
            workspace = Workspace(Path(self._temporary_home.name))
        self.receipts = workspace.root / "receipts"

    def is_owned(self, path: Path) -> bool:
        """Return whether this workspace wrote the file at `path`, and nobody has changed it since."""
        receipt = self._get_current_receipt_path(path)
        return receipt is not None and receipt.exists()

    def reserve_paths(self, paths: Iterable[Path]) -> None:
        """Create the parent directories of `paths`, or raise `InputError` if one is a file of the user's.

        A command calls this before long work, so that it fails early.
        """
        for path in paths:
            exists = path.exists() or path.is_symlink()
            if exists and not self.is_owned(path):
                raise InputError(
                    f"Salad would overwrite {path}, which this workspace did not write or which has been changed "
                    "since. Move it, or choose another path."
                )
            path.parent.mkdir(parents=True, exist_ok=True)

    def write(self, path: Path, content: bytes | str) -> None:
        """Write a file atomically, or raise `InputError` if that would overwrite something of the user's."""
        if isinstance(content, str):
            content = content.encode()
        self.reserve_paths([path])
        old_receipt = self._get_current_receipt_path(path)
        new_receipt = self._get_receipt_path(path, _hash_bytes(content))
        # In this order, the file has a receipt at whatever moment the process is killed.
        write_atomically(new_receipt, b"")
        write_atomically(path, content)
        if old_receipt is not None and old_receipt != new_receipt:
            old_receipt.unlink(missing_ok=True)

    def remove(self, paths: Iterable[Path]) -> None:
        """Delete those of `paths` that this workspace wrote and nobody has changed, and leave the others alone."""
        for path in paths:
            receipt = self._get_current_receipt_path(path)
            if receipt is not None and receipt.exists():
                path.unlink()
                receipt.unlink(missing_ok=True)

    def adopt(self, path: Path, content_hashes: Collection[str]) -> None:
        """Count a file as this workspace's own if the SHA-256 of its content is among `content_hashes`.

        This is for files that Salad recorded in another way, as a published site does in its list of contents.
        """
        content_hash = _hash_file(path)
        if content_hash is not None and content_hash in content_hashes:
            write_atomically(self._get_receipt_path(path, content_hash), b"")

    def _get_receipt_path(self, path: Path, content_hash: str) -> Path:
        """Return the path of the receipt for a file with the given content, whether or not the receipt exists."""
        return self.receipts / hash_values(path.resolve(), content_hash)

    def _get_current_receipt_path(self, path: Path) -> Path | None:
        """Return the path of the receipt for what `path` now holds, or None if it is not a regular file."""
        content_hash = _hash_file(path)
        return None if content_hash is None else self._get_receipt_path(path, content_hash)


def _hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _hash_file(path: Path) -> str | None:
    """Return the hash of a regular file's content, or None for a symlink, a directory or a missing file."""
    if path.is_symlink() or not path.is_file():
        return None
    return _hash_bytes(path.read_bytes())
