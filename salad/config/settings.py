"""The workspace's lasting settings, in `settings.json`: config, bankroll, books, fees and time zone."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import available_timezones

import pandas as pd
from pydantic import AfterValidator, Field, ValidationError

from salad.config.loading import ConfigSource, Overrides, list_presets, load_config, resolve_path
from salad.config.schema import Config, StakesConfig
from salad.data.odds.fees import DEFAULT_FEES, FeeText
from salad.utils.config_section import format_validation_error
from salad.utils.errors import ConfigError, InputError, suggest_choice
from salad.utils.text import normalize_name
from salad.utils.workspace import DocumentSchema, Home, Workspace, read_document, write_document

SETTINGS_FILE = "settings.json"
FORMAT_VERSION = 1
_FEE_PREFIX = "fees."


def _validate_book(name: str) -> str:
    if not normalize_name(name):
        raise ValueError("expected the name of a book")
    return name.strip().lower()


Book = Annotated[str, AfterValidator(_validate_book)]


class Settings(DocumentSchema):
    """The contents of `SETTINGS_FILE`. A command's options and its config take precedence."""

    newest_format = FORMAT_VERSION
    config: str = "default"
    """A preset's name or an absolute path."""
    bankroll: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    books: list[Book] = Field(default_factory=list)
    fees: dict[Book, FeeText] = Field(default_factory=dict)
    timezone: str | None = None
    """An IANA name, for displayed times."""

    def apply_to_stakes(self, stakes: StakesConfig) -> StakesConfig:
        """Return `stakes` with this bankroll, these books and these fees wherever it sets none."""
        configured_books = set(map(normalize_name, stakes.fees))
        fees = {book: fee for book, fee in self.fees.items() if normalize_name(book) not in configured_books}
        return stakes.model_copy(
            update={
                "bankroll": stakes.bankroll or self.bankroll,
                "books": stakes.books or self.books,
                "fees": stakes.fees | fees,
            }
        )


def load_settings(home: Home = None) -> Settings:
    """Return the settings of the workspace at `home`, which are the defaults if none were saved."""
    path = Workspace.from_home(home).root / SETTINGS_FILE
    return Settings.model_validate(read_document(path, Settings)) if path.exists() else Settings()


def load_workspace_config(
    config: ConfigSource | None, overrides: Overrides = None, home: Home = None
) -> Config:
    """Load `config`, or the config in the settings of `home` if it is None."""
    if config is not None:
        return load_config(config, overrides)
    source = load_settings(home).config
    if source not in list_presets() and not Path(source).is_file():
        raise ConfigError(f"The workspace's config {source} is missing. Run `salad settings --config NAME`.")
    return load_config(source, overrides)


def load_backtest_config(
    config: ConfigSource | None, overrides: Overrides = None, home: Home = None
) -> Config:
    """Return `load_workspace_config` with the workspace's fees, but not its books, which archives rarely have."""
    loaded = load_workspace_config(config, overrides, home)
    stakes = Settings(fees=load_settings(home).fees).apply_to_stakes(loaded.stakes)
    return loaded.model_copy(update={"stakes": stakes})


def validate_timezone(name: str) -> str:
    """Return `name`, or raise `InputError` if it is not an IANA time zone."""
    if name not in (zones := available_timezones()):
        raise InputError(
            f"'{name}' is not a time zone, such as America/Toronto. {suggest_choice(name, zones)}"
        )
    return name


def settings(
    config: str | Path | None = None,
    bankroll: float | None = None,
    books: Sequence[str] | None = None,
    fees: Mapping[str, str] | None = None,
    timezone: str | None = None,
    unset: Collection[str] = (),
    home: Home = None,
) -> pd.DataFrame:
    """Show the workspace's lasting settings, after saving any that are given.

    Parameters
    ----------
    config : str or Path, optional
        The preset or YAML file for commands that are given none.
    bankroll : float, optional
        The bankroll, from which stakes become amounts.
    books : sequence of str, optional
        The books that you can bet at. They replace the saved list.
    fees : mapping of str to str, optional
        A fee for each book: a share of net winnings such as ``"2%"``, ``"kalshi"``, ``"contract:RATE"`` or ``"none"``.
    timezone : str, optional
        The zone of displayed times, such as ``"America/Toronto"``.
    unset : collection of str, optional
        Settings to restore to their defaults, such as ``"bankroll"`` or ``"fees.kalshi"``.
    home : str or Path, optional
        The workspace directory. By default, ``SALAD_HOME`` or the default workspace.

    Returns
    -------
    pandas.DataFrame
        One row per setting and per fee: ``setting``, its ``value`` as text, and ``is_default``.

    Examples
    --------
    >>> saved = salad.settings(bankroll=1000, fees={"acme": "2%"}).query("not is_default")
    >>> saved[["setting", "value"]].values.tolist()
    [['bankroll', '1000'], ['fees.acme', '2%']]
    """
    changes: dict[str, Any] = {"bankroll": bankroll}
    if config is not None:
        load_config(config)
        name = str(config).lower()
        changes["config"] = name if name in list_presets() else str(resolve_path(config, Path()))
    if books is not None:
        changes["books"] = ",".join([books] if isinstance(books, str) else books).split(",")
    if timezone is not None:
        changes["timezone"] = validate_timezone(timezone)
    changes = {key: value for key, value in changes.items() if value is not None}
    if changes or fees or unset:
        _save_settings(changes, fees or {}, [unset] if isinstance(unset, str) else unset, home)
    return _build_listing(load_settings(home))


def _save_settings(
    changes: dict[str, Any], fees: Mapping[str, str], unset: Collection[str], home: Home
) -> None:
    """Remove the keys in `unset`, apply `changes` and `fees`, and write the result if it is valid."""
    workspace = Workspace.from_home(home)
    with workspace.lock("settings"):
        stored = load_settings(home)
        known_keys = [*Settings.model_fields, *(_FEE_PREFIX + book for book in stored.fees)]
        for key in unset:
            if key not in known_keys:
                raise InputError(f"Cannot unset '{key}': no such setting. {suggest_choice(key, known_keys)}")
        values = stored.model_dump(exclude=set(unset)) | changes
        replaced_books = set(map(normalize_name, fees))
        values["fees"] = {
            book: fee
            for book, fee in values.get("fees", {}).items()
            if _FEE_PREFIX + book not in unset and normalize_name(book) not in replaced_books
        } | dict(fees)
        try:
            updated = Settings.model_validate(values)
        except ValidationError as error:
            raise InputError(format_validation_error(error).replace("Value error, ", "")) from None
        write_document(workspace.root / SETTINGS_FILE, updated.model_dump(), FORMAT_VERSION)


def _build_listing(stored: Settings) -> pd.DataFrame:
    rows = [
        ("config", stored.config, stored.config == "default"),
        ("bankroll", f"{stored.bankroll:.15g}" if stored.bankroll else "none", not stored.bankroll),
        ("books", ",".join(stored.books) or "all", not stored.books),
        ("timezone", stored.timezone or "local", not stored.timezone),
    ]
    for book, fee in sorted((DEFAULT_FEES | stored.fees).items()):
        rows.append((_FEE_PREFIX + book, fee, book not in stored.fees))
    return pd.DataFrame(rows, columns=["setting", "value", "is_default"])
