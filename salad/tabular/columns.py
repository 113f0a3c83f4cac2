"""Maps a sheet's columns to the roles that an importer declares, and checks the columns that have none."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import cached_property, partial
from pathlib import Path
from typing import Literal, NamedTuple, Self
from zoneinfo import ZoneInfo

import pandas as pd

from salad.tabular import numbers
from salad.tabular.datetimes import DateOrder, find_timezone, is_datetime, parse_datetimes, parse_time
from salad.tabular.loader import HeaderScore, Sheet, load_sheet, read_bytes
from salad.utils.errors import InputError, suggest_choice
from salad.utils.text import normalize_name, tokenize_name

type CellType = Literal["text", "flag", "number", "amount", "price", "line", "datetime"]

IGNORE = "ignore"
"""The role, valid in every schema, of a column that does not affect its rows."""
_IDENTIFIER_HEADERS = """id tier priority rank group batch version section pool unit pp seat gate lot parking grade
    level page slot tag sku reference channel bucket cluster plan profile account user portfolio strategy"""
_CODE = re.compile(r"[A-Za-z]{1,3}-?[0-9]+|[0-9]{1,3}[A-Za-z]{1,2}")
_SAMPLE_SIZE = 200
_NOT_WORDS = re.compile(r"[^a-z]*|\d{4}-\d\d-\d\d.*|\w+://.*|[0-9a-f-]{16,}", re.IGNORECASE)
_AMOUNT_AFFIXES = re.compile(f"{numbers.CURRENCY_PATTERN}|{numbers.UNITS_PATTERN.removeprefix('(?i)')}")
_TYPE_CHECKS: dict[CellType, Callable[[str], object]] = {
    "text": lambda text: True,
    "flag": lambda text: numbers.parse_flag(text) is not None,
    "number": lambda text: math.isfinite(numbers.parse_number(text)),
    "amount": lambda text: math.isfinite(numbers.parse_number(_AMOUNT_AFFIXES.sub("", text).strip())),
    "price": lambda text: math.isfinite(numbers.parse_price(numbers.split_line_and_price(text)[1])),
    "line": lambda text: numbers.parse_line(text) * 4 % 1 == 0,  # lines are halves, or rarely quarters
    "datetime": lambda text: is_datetime(text) or parse_time(text) is not None,
}


@dataclass(frozen=True)
class SheetOptions:
    """The values of `--date-order`, `--timezone` and `--column`."""

    date_order: DateOrder | None = None
    zone: tzinfo | None = None
    """The zone of times that name none."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """The label that replaces each header, as in `{"Heim": "home"}`."""
    default_zone: tzinfo | None = None
    """The workspace's time zone, which applies if neither `zone` nor the sheet gives one."""

    @classmethod
    def from_user(
        cls,
        date_order: DateOrder | None,
        timezone: str | None,
        columns: Mapping[str, str] | None,
        default_timezone: str | None = None,
    ) -> Self:
        """Build the options from a user's values, or raise `InputError` for an unknown `timezone`."""
        zone = find_timezone(timezone.strip()) if timezone else None
        if timezone and not zone:
            raise InputError(f"'{timezone}' is not a time zone. Write it as in UTC, ET or Europe/Helsinki.")
        return cls(date_order, zone, columns or {}, ZoneInfo(default_timezone) if default_timezone else None)


@dataclass(frozen=True)
class Layout:
    """One source's headers, translated to labels that a schema knows. It applies if a sheet has all of them."""

    columns: Mapping[str, str | tuple[str, ...]]
    """The label of each header, as for `--column`. Several labels split each cell at `separator`."""
    constants: Mapping[str, str] = field(default_factory=dict)
    """Columns to add, each with the same value in every row, as in `{"book": "acme"}`."""
    separator: str = "/"
    date_order: DateOrder | None = None
    timezone: str | None = None


@dataclass(eq=False)
class Column:
    """A column of text cells, with at most one role."""

    name: str
    """The header, made unique within the sheet."""
    header: str
    label: str
    """The text that determines the role: the header, unless `--column` or a layout replaces it."""
    raw_cells: pd.Series
    is_explicit: bool = False
    """Whether `label` comes from `--column` or a layout."""
    role: str = ""

    @cached_property
    def counts(self) -> dict[str, int]:
        """The frequency of each value, without missing ones."""
        counts = Counter(self.raw_cells.tolist())
        return {value: counts[value] for value in counts if value.lower() not in numbers.MISSING_MARKERS}

    @cached_property
    def cells(self) -> pd.Series:
        """The cells, with "" for each missing value."""
        return numbers.blank_missing_cells(self.raw_cells)

    @cached_property
    def statements(self) -> dict[str, str]:
        """The words that each value asserts about its row.

        In a column of flags a true value asserts the label. Numbers, dates, URLs and hashes assert nothing.
        """
        if self.compute_share(_TYPE_CHECKS["flag"]) == 1:
            return {value: self.label for value in self.counts if numbers.parse_flag(value)}
        return {value: value for value in self.counts if not _NOT_WORDS.fullmatch(value)}

    def find_identifiers(self, is_known: Callable[[str], object]) -> set[str]:
        """Return the codes such as P1 that are arbitrary identifiers here, although they could name a period.

        They are if the header says so, if some code fails `is_known`, as P7 does, or if every row has one.
        """
        codes = set(filter(_CODE.fullmatch, self.counts))
        has_identifier_header = not set(_IDENTIFIER_HEADERS.split()).isdisjoint(tokenize_name(self.label))
        is_in_every_row = self.raw_cells.isin([code for code in codes if code[0].isalpha()]).all()
        return codes if has_identifier_header or is_in_every_row or not all(map(is_known, codes)) else set()

    def compute_share(self, predicate: Callable[[str], object]) -> float:
        """Estimate the share of non-missing cells that satisfy `predicate`, from evenly spaced distinct values."""
        sample = list(self.counts.items())[:: len(self.counts) // _SAMPLE_SIZE + 1]
        total = sum(count for _, count in sample)
        return sum(count for value, count in sample if predicate(value)) / total if total else 0.0

    def has_type(self, cell_type: CellType) -> bool:
        """Return whether at least half of the non-missing cells are valid for `cell_type`."""
        return self.compute_share(_TYPE_CHECKS[cell_type]) >= 0.5

    def map_values(self, convert: Callable[[str], object]) -> pd.Series:
        """Apply `convert` once to each distinct value, and return the results by row, with NaN where missing."""
        return self.raw_cells.map({value: convert(value) for value in self.counts})


@dataclass(frozen=True)
class Role:
    """What a column can mean to an importer."""

    name: str
    aliases: str = ""
    """Other headers, separated by commas, in order of priority. Case, spaces and punctuation are ignored."""
    type: CellType = "text"
    """Selects the parser of `Table.parse`, and decides between roles that share a header."""
    accepts: Callable[[Column], object] | None = None
    """A test of the whole column, skipped for an explicit label. A float result also ranks rival columns."""
    is_repeatable: bool = False
    """Whether several columns can have the role. Otherwise all but the best remain unknown."""
    is_assigned: bool = True
    """If false, the role only identifies the header row, and its columns remain unknown."""
    keywords: str = ""
    """Tags from `Schema.get_tags`, of which a header needs one. Spaces separate them, and `a+b` requires both."""
    modifiers: str = ""
    """The other tags that such a header may have, or `*` for any."""

    @cached_property
    def _alias_ranks(self) -> dict[str, int]:
        keys = dict.fromkeys(map(normalize_name, (*self.aliases.split(","), self.name)))
        if self.name not in map(str.strip, self.aliases.split(",")):
            keys = {normalize_name(self.name): None} | keys
        return {key: rank for rank, key in enumerate(keys) if key}

    def rank_label(self, label: str, tags: frozenset[str]) -> int | None:
        """Return the priority of `label` for this role, where lower is better, or None if it does not match."""
        if (rank := self._alias_ranks.get(normalize_name(label))) is not None:
            return rank
        has_keyword = any(tags.issuperset(keyword.split("+")) for keyword in self.keywords.split())
        allowed_tags = f"{self.keywords} {self.modifiers}".replace("+", " ").split()
        is_match = has_keyword and (self.modifiers == "*" or tags.issubset(allowed_tags))
        return len(self._alias_ranks) + len(tags) if is_match else None


@dataclass(frozen=True)
class Schema:
    """An importer's declaration of its columns."""

    roles: Sequence[Role]
    """In order of priority, for a header that matches several."""
    required: Mapping[str, Sequence[str]]
    """For each requirement's name, the roles that satisfy it. The header is the first row that satisfies all."""
    hint: str = ""
    """The advice in the error for a missing requirement."""
    layouts: Sequence[Layout] = ()
    get_tags: Callable[[str], frozenset[str]] | None = None
    """Returns the tags of a header, for roles with `keywords`."""
    allows_overlong_rows: bool = False
    """Whether a row with more cells than the header is only marked in `Table.is_overlong`, instead of raising."""

    def match_roles(self, label: str) -> list[tuple[Role, int]]:
        """Return each role that `label` matches, with its rank."""
        tags = self.get_tags(label) if self.get_tags else frozenset()
        ranks = [(role, role.rank_label(label, tags)) for role in self.roles]
        return [(role, rank) for role, rank in ranks if rank is not None]

    def find_layout(self, headers: Sequence[str]) -> Layout:
        """Return the first layout whose columns are all in `headers`, or an empty one."""
        keys = set(map(normalize_name, headers))
        matching = (layout for layout in self.layouts if keys.issuperset(map(normalize_name, layout.columns)))
        return next(matching, Layout({}))

    def score_header(self, options: SheetOptions, headers: Sequence[str]) -> HeaderScore:
        """Test whether a row satisfies every requirement."""
        layout = self.find_layout(headers)
        overrides = _index_overrides(layout, options)
        labels = [label for header in headers for label in overrides.get(normalize_name(header), (header,))]
        labels += layout.constants
        present = {role.name for label in labels if label for role, _ in self.match_roles(label)}
        missing = [name for name, roles in self.required.items() if present.isdisjoint(roles)]
        hint = self.hint or f"It needs a header with {', '.join(self.required)}"
        return HeaderScore(len(present), f"has no column for {', '.join(missing)}. {hint}" if missing else "")


class _Candidate(NamedTuple):
    """A role that a column can have."""

    role: Role
    rank: int
    fit: float


class Table:
    """A sheet whose columns are mapped to a schema's roles."""

    def __init__(self, sheet: Sheet, schema: Schema, options: SheetOptions) -> None:
        layout = schema.find_layout(list(sheet.headers.values()))
        self.path: str = sheet.cells.attrs["path"]
        if sheet.is_overlong.any() and not schema.allows_overlong_rows:
            raise InputError(
                f"{self.path}, row {sheet.is_overlong.idxmax()} has more cells than the header's "
                f"{len(sheet.headers)}. Quote any value that contains the separator, such as a decimal comma."
            )
        self.index = sheet.cells.index
        self.titles = sheet.titles
        self.is_overlong = sheet.is_overlong
        self.options = SheetOptions(
            options.date_order or layout.date_order,
            options.zone or find_timezone(layout.timezone or ""),
            options.columns,
            options.default_zone,
        )
        self.columns = list(_build_columns(sheet, layout, options))
        self._types = {role.name: role.type for role in schema.roles}
        self._ranks: dict[Column, tuple[float, ...]] = {}
        self._assign_roles(schema)

    def _assign_roles(self, schema: Schema) -> None:
        """Give each column the first role that its label and its cells fit, and that no better column has."""
        candidates = {column: _list_candidates(column, schema) for column in self.columns if not column.role}
        while candidates := {column: roles for column, roles in candidates.items() if roles}:
            ranks = {
                column: (not column.is_explicit, -roles[0].fit, not column.counts, roles[0].rank)
                for column, roles in candidates.items()
            }
            column = min(ranks, key=ranks.__getitem__)
            role = candidates[column].pop(0).role
            rival = self.get_column(role.name)
            if rival is None or role.is_repeatable:
                column.role = role.name
                self._ranks[column] = ranks[column]
                del candidates[column]
            elif normalize_name(rival.label) == normalize_name(column.label):
                if not rival.cells.equals(column.cells):
                    raise InputError(
                        f"{self.path} has two different columns for '{role.name}'. Rename or delete one."
                    )
                column.role = IGNORE
                del candidates[column]

    @property
    def unknown_columns(self) -> list[Column]:
        """The columns without a role."""
        return [column for column in self.columns if not column.role]

    def get_columns(self, *roles: str) -> list[Column]:
        """Return the columns that have `roles`, in that order, and the best first within a role."""
        ranked = sorted(self.columns, key=lambda column: self._ranks.get(column, (math.inf,)))
        return [column for role in roles for column in ranked if column.role == role]

    def get_column(self, *roles: str) -> Column | None:
        """Return the first of `get_columns`, or None."""
        return next(iter(self.get_columns(*roles)), None)

    def get_text(self, *roles: str) -> pd.Series:
        """Return each row's first non-missing cell among `get_columns`, or ""."""
        columns = self.get_columns(*roles)
        text = pd.Series("", self.index, dtype="str", name=columns[0].name if columns else roles[0])
        for column in reversed(columns):
            text = text.mask(column.cells.ne(""), column.cells)
        text.attrs["path"] = self.path
        return text

    def parse(self, role: str, strict: bool = False) -> pd.Series:
        """Parse `get_text(role)` as its type. Invalid cells are null; with `strict`, numbers and dates raise."""
        text = self.get_text(role)
        match self._types[role]:
            case "flag":
                return text.map(numbers.parse_flag).astype("boolean")
            case "number":
                return numbers.parse_numbers(text, self.to_frame(), strict)
            case "amount":
                return numbers.parse_amounts(text, self.to_frame())
            case "price":
                return pd.Series(numbers.parse_prices(text, numbers.detect_notation(text)), self.index)
            case "line":
                return numbers.parse_lines(text)
            case "datetime":
                return parse_datetimes(text, self.options.date_order, "--date-order", strict)
        return text

    def to_frame(self) -> pd.DataFrame:
        """Return every column's `cells` under its name."""
        return pd.DataFrame({column.name: column.cells for column in self.columns}, self.index)

    def check_unknown_columns[T](
        self, interpret: Callable[[Column], Mapping[str, T]]
    ) -> Iterator[tuple[Column, pd.Series]]:
        """Yield each unknown column that affects some row, with its findings by row, which are NaN elsewhere.

        `interpret` sees a whole column, usually its `statements`, and returns a finding for each value that
        could change its row's meaning. The importer must apply each finding or reject that row.
        """
        for column in self.unknown_columns:
            if findings := interpret(column):
                by_row = [findings.get(value, math.nan) for value in column.raw_cells.tolist()]
                yield column, pd.Series(by_row, self.index, dtype=object)


def _index_overrides(layout: Layout, options: SheetOptions) -> dict[str, tuple[str, ...]]:
    """Return the labels that replace each normalized header. `options` takes precedence over `layout`."""
    return {
        normalize_name(header): (labels,) if isinstance(labels, str) else labels
        for header, labels in (*layout.columns.items(), *options.columns.items())
    }


def _build_columns(sheet: Sheet, layout: Layout, options: SheetOptions) -> Iterator[Column]:
    overrides = _index_overrides(layout, options)
    for name, header in sheet.headers.items():
        cells = sheet.cells[name]
        labels = overrides.get(normalize_name(header)) if header else None
        if labels is None:
            if header or cells.ne("").any():
                yield Column(name, header, header, cells)
        elif len(labels) == 1:
            yield Column(name, header, labels[0], cells, True, IGNORE * (normalize_name(labels[0]) == IGNORE))
        else:
            parts = cells.str.split(layout.separator, n=len(labels) - 1, regex=False)
            for index, label in enumerate(labels):
                yield Column(name, header, label, parts.str[index].astype("str").fillna("").str.strip(), True)
    for label, value in layout.constants.items():
        yield Column(f"({label})", "", label, pd.Series(value, sheet.cells.index, dtype="str"), True)


def _list_candidates(column: Column, schema: Schema) -> list[_Candidate]:
    """Return the roles that fit a column's label and cells. Those whose type the cells lack come last."""
    matches = []
    for role, rank in schema.match_roles(column.label):
        if not role.is_assigned:
            continue
        fit = role.accepts(column) if role.accepts else True
        matches.append(_Candidate(role, rank, fit if isinstance(fit, float) else float(bool(fit))))
    accepted = [match for match in matches if match.fit]
    if column.is_explicit:
        named = [
            match for match in matches if normalize_name(match.role.name) == normalize_name(column.label)
        ]
        return named or accepted or matches
    if len(accepted) > 1 and column.counts:
        accepted.sort(key=lambda match: not column.has_type(match.role.type))
    return accepted


def read_table(
    path: Path | str, schema: Schema, options: SheetOptions | None = None, content: bytes | None = None
) -> Table:
    """Load `path`, or its `content` if that is already read, and map its columns to the roles of `schema`."""
    path = Path(path)
    options = options or SheetOptions()
    for label in options.columns.values():
        if not schema.get_tags and normalize_name(label) != IGNORE and not schema.match_roles(label):
            hint = suggest_choice(label, [*(role.name for role in schema.roles), IGNORE])
            raise InputError(f"'{label}' is not a column role. {hint}".strip())
    content = read_bytes(path) if content is None else content
    sheet = load_sheet(content, path, partial(schema.score_header, options))
    return Table(sheet, schema, options)


def read_sheet(
    path: Path | str,
    required: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """Return the raw text of the `required` and `optional` columns. `aliases` maps other headers to those names."""
    aliases = aliases or {}
    roles = [
        Role(name, ",".join(alias for alias in aliases if aliases[alias] == name))
        for name in dict.fromkeys((*required, *optional))
    ]
    table = read_table(path, Schema(roles, {name: [name] for name in required}))
    cells = {column.role: column.raw_cells for column in table.columns if column.role not in ("", IGNORE)}
    sheet = pd.DataFrame(cells, table.index)
    sheet.attrs["path"] = table.path
    return sheet
