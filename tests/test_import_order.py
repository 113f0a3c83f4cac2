"""Imports point one way between packages, and never in a circle between modules."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
ORDER = """utils cache hockey numerics tabular data shots features models config training players markets
    importers betting evaluation forecast report experiments service web cli __main__""".split()  # noqa: SIM905
FILES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
    for file in (ROOT / "salad").rglob("*.py")
}


def find_imports(module):
    """Salad's modules that `module` imports anywhere, inside functions and for type checking too."""
    names = set()
    for node in ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                names.add(submodule if submodule in FILES else node.module)
    return names & FILES.keys()


def get_package_rank(module):
    return ORDER.index(module.split(".")[1])


def test_modules_import_only_from_same_or_earlier_packages():
    violations = [
        (module, imported)
        for module in FILES.keys() - {"salad"}
        for imported in find_imports(module)
        # The public names in `salad` itself come from every package, so only pages and commands may use them.
        if get_package_rank(module)
        < (get_package_rank("salad.web") if imported == "salad" else get_package_rank(imported))
    ]
    assert violations == []


def test_module_imports_have_no_cycle():
    TopologicalSorter({module: find_imports(module) for module in FILES}).prepare()


def test_manual_lists_packages_in_import_order():
    manual = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    table = manual[manual.index("| Package |") :].split("\n\n")[0]
    assert re.findall(r"^\| `(\w+)` \|", table, flags=re.MULTILINE) == ORDER[:-1]
