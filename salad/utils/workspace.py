"""The workspace directory, atomic writes, and versioned JSON documents such as ledger entries."""

import json
import os
import re
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from filelock import FileLock
from platformdirs import user_data_path
from pydantic import BaseModel, ValidationError

from salad.utils.errors import StoreError

Home = Path | str | None
# Matches the name of the temporary file that `write_atomically` leaves behind if it is killed.
TEMPORARY_FILE_PATTERN = r"\.[0-9a-f]{32}\.tmp"


@dataclass(frozen=True)
class Workspace:
    """The directory that holds a user's tables, cache, models, ledger and runs."""

    root: Path

    @classmethod
    def from_home(cls, home: Home = None) -> Workspace:
        """Return the workspace at `home`, else at `SALAD_HOME`, else in the user data directory."""
        directory = home or os.environ.get("SALAD_HOME") or user_data_path("salad")
        return cls(Path(directory).expanduser())

    def lock(self, name: str) -> FileLock:
        """Return the inter-process lock called `name`, for a write. It is released if its holder exits."""
        if self.is_read_only:
            raise StoreError(f"The workspace {self.root} is read-only. Copy it, and pass the copy as --home.")
        return FileLock(self.root / "locks" / f"{name}.lock")

    @property
    def is_read_only(self) -> bool:
        """Whether the workspace exists and refuses this process's writes, as a mounted backup does."""
        uses_effective_ids = os.access in os.supports_effective_ids
        return self.root.is_dir() and not os.access(self.root, os.W_OK, effective_ids=uses_effective_ids)


def write_atomically(path: Path, content: bytes | str, durable: bool = True) -> None:
    """Write a file so that, after a crash or a full disk, it holds all of the old content or all of the new.

    A write that is not `durable` is quicker, but a power cut may damage it, so its content needs a checksum.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with temporary_path.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:  # a failed write names no file, and a failed open names the temporary file
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        temporary_path.unlink(missing_ok=True)


def list_matching_files(directory: Path, pattern: str) -> list[Path]:
    """Return the files in `directory` whose whole names match the regular expression `pattern`.

    Salad deletes only files that match its own patterns, since the directory may predate the workspace.
    """
    return [path for path in directory.glob("*") if re.fullmatch(pattern, path.name)]


def get_shipped_directory(directory: str) -> Path:
    """Return the path of the `configs` or `features` directory that ships with Salad.

    It is inside the package in an installed wheel, and beside the package in a checkout.
    """
    package = Path(__file__).parents[1]
    inside_wheel = package / "shipped"
    parent = inside_wheel if inside_wheel.is_dir() else package.parent
    return parent / directory


class CorruptDocumentError(StoreError):
    """Raised when a stored document is not valid JSON or does not match its schema."""


class DocumentSchema(BaseModel):
    """The base class of a stored document's schema, whose fields are what the document must hold to be usable."""

    newest_format: ClassVar[int] = 1
    """The highest `format_version` of the document that this release can read."""


def write_document(path: Path, document: dict[str, Any], version: int) -> None:
    """Write a JSON document atomically, with `version` as its `format_version`."""
    versioned = {"format_version": version} | document
    write_atomically(path, json.dumps(versioned, indent=1, default=str))


def read_document(
    path: Path, schema: type[DocumentSchema], upgrade: Callable[[dict[str, Any]], dict[str, Any]] = dict
) -> dict[str, Any]:
    """Read a JSON document, or raise `StoreError` if its format is newer or it does not match `schema`.

    `upgrade` converts a document of any older format to the current one.
    """
    try:
        document = json.loads(path.read_bytes())
        if document["format_version"] > schema.newest_format:
            raise StoreError(f"{path} was written by a newer Salad. Upgrade Salad; nothing was changed.")
        document = upgrade(document)
        schema.model_validate(document)
    except ValidationError as error:
        key_path = ".".join(map(str, error.errors()[0]["loc"]))
        raise _make_corruption_error(path, key_path) from None
    except ValueError, KeyError, TypeError, AttributeError, RecursionError:
        raise _make_corruption_error(path) from None
    return document


def _make_corruption_error(path: Path, key_path: str = "") -> CorruptDocumentError:
    """Return the error for a damaged document, which names the faulty key if that is known."""
    location = f" at {key_path}" if key_path else ""
    return CorruptDocumentError(
        f"{path} is damaged{location}. Restore it from a backup, or move it out of the workspace."
    )
