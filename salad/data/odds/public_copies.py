"""The locations of public copies of past closing lines. Salad may not redistribute them, so it ships none."""

from typing import NamedTuple

from salad.data.feeds.client import Client


class Repository(NamedTuple):
    """A GitHub repository with copies of one publisher's lines, pinned to a commit."""

    name: str
    commit: str
    publisher: str


class PublicCopy(NamedTuple):
    """One file of past lines, which covers `seasons`."""

    repository: Repository
    path: str
    seasons: range

    @property
    def name(self) -> str:
        """The file name, without its directory."""
        return self.path.rpartition("/")[2]


WORKBOOKS = Repository(
    "wsmadsen/Merge-NHL-Odds", "abdd3843bcbea8df3f4292aba3784fbfcbe20942", "Sportsbook Reviews Online"
)
ODDSPORTAL = Repository(
    "davidxia3/sports_probabilistic_predictions", "afe11c99c6c9f69797b59ad0fbccf0e8d61aaf51", "OddsPortal"
)


def get_sbr_workbook(season: int) -> PublicCopy:
    """Return the copy of Sportsbook Reviews Online's workbook for a season."""
    return PublicCopy(WORKBOOKS, f"nhlodds{season}-{(season + 1) % 100:02}.xlsx", range(season, season + 1))


COPIES = [
    *(get_sbr_workbook(season) for season in range(2007, 2020)),
    PublicCopy(ODDSPORTAL, "raw_data/oddsportal_nhl.csv", range(2008, 2025)),
]


def download_copy(client: Client, copy: PublicCopy) -> bytes:
    """Return the content of one public copy."""
    return client.raw.fetch_bytes(f"{copy.repository.name}/{copy.repository.commit}/{copy.path}")
