import ast
from pathlib import Path

import pytest

from salad.utils.hashing import find_module_dependencies

ROOT = Path(__file__).parents[1]


def test_module_dependencies_include_every_static_import():
    for file in (ROOT / "salad").glob("*/**/*.py"):
        module = ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        dependencies = find_module_dependencies(module)
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("salad"):
                names = [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
                files = {name for name in names if (ROOT / f"{name.replace('.', '/')}.py").is_file()}
                assert files <= dependencies, module


@pytest.mark.parametrize(
    ("module", "used", "unused"),
    [
        ("salad.shots.table", "salad.hockey.teams", "salad.models.ridge"),
        ("salad.training.stored_dataset", "salad.features.families.goalie", "salad.cli.app"),
        ("salad.models.member", "salad.models.network_training", "salad.forecast.slate"),
    ],
)
def test_module_dependencies_follow_registries_and_exclude_unrelated_modules(module, used, unused):
    assert used in find_module_dependencies(module) and unused not in find_module_dependencies(module)
