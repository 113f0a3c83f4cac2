"""Stored model files, and their JSON metadata, which can be read without loading a model."""

from pathlib import Path

from salad.utils.errors import StoreError
from salad.utils.hashing import DIGEST_PATTERN
from salad.utils.workspace import (
    TEMPORARY_FILE_PATTERN,
    DocumentSchema,
    Workspace,
    list_matching_files,
    read_document,
    write_document,
)

MAX_STORED_MODELS = 8


class _ModelMetadata(DocumentSchema):
    """The schema of the JSON file that says what a stored model was trained on, and with which libraries."""

    config: str
    model: str
    season: int
    games: int
    trained_through: str
    libraries: dict[str, str]


def get_model_path(workspace: Workspace, key: str) -> Path:
    """Return the path of the model `key` in `workspace`."""
    return _get_models_directory(workspace) / f"{key}.model"


def write_model_metadata(model_file: Path, metadata: dict) -> None:
    """Write `metadata` to a JSON file next to `model_file`."""
    write_document(model_file.with_suffix(".json"), metadata, version=_ModelMetadata.newest_format)


def read_model_metadata(model_file: Path) -> dict | None:
    """Return the metadata of `model_file`, or None if it is missing or corrupt."""
    try:
        return read_document(model_file.with_suffix(".json"), _ModelMetadata)
    except FileNotFoundError, StoreError:
        return None


def read_latest_model_metadata(workspace: Workspace) -> dict | None:
    """Return the metadata of the most recently used model, or None if there is no model."""
    model_files = _list_models_by_recency(workspace)
    return read_model_metadata(model_files[0]) if model_files else None


def prune_models(workspace: Workspace) -> None:
    """Delete all but the `MAX_STORED_MODELS` most recently used models, and any temporary files."""
    for evicted_file in _list_models_by_recency(workspace)[MAX_STORED_MODELS:]:
        evicted_file.with_suffix(".json").unlink(missing_ok=True)
        evicted_file.unlink()
    for temporary_file in list_matching_files(_get_models_directory(workspace), TEMPORARY_FILE_PATTERN):
        temporary_file.unlink()


def _get_models_directory(workspace: Workspace) -> Path:
    return workspace.root / "models"


def _list_models_by_recency(workspace: Workspace) -> list[Path]:
    """Return the model files in `workspace`, most recently used first."""
    model_files = list_matching_files(_get_models_directory(workspace), rf"{DIGEST_PATTERN}\.model")
    return sorted(model_files, key=lambda file: file.stat().st_mtime, reverse=True)
