"""The registry class, which lists Salad's sub-models, feature families, markets, odds layouts and pages."""

from collections.abc import Iterator, Mapping
from pkgutil import resolve_name


class Registry[T](Mapping[str, T]):
    """An ordered mapping from names to classes, each of which is imported when it is first looked up.

    An entry is given as `name="package.module:Class"`, and `import_paths` keeps those import paths.
    """

    def __init__(self, **import_paths: str) -> None:
        self.import_paths = import_paths

    def __getitem__(self, name: str) -> T:
        return resolve_name(self.import_paths[name])

    def get_module_name(self, name: str) -> str:
        """Return the name of the module that defines an entry, without importing it."""
        return self.import_paths[name].partition(":")[0]

    def __contains__(self, name: object) -> bool:
        return name in self.import_paths

    def __iter__(self) -> Iterator[str]:
        return iter(self.import_paths)

    def __len__(self) -> int:
        return len(self.import_paths)
