import json
import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import salad

NOTEBOOK_DIRECTORY = Path(__file__).parents[1] / "notebooks"
EXPECTED_OUTPUTS = {
    "1-forecast-and-backtest": ["points_goalie", "if_he_starts", "closing_line", "report.html"],
    "2-shot-models": ["parametric", "image/png", "wrist"],
    "3-from-idea-to-verdict": ["added", "models.streaks.alpha", "onfirmed", "95% interval"],
    "4-your-own-pipeline": ["diff.rating.k", "pipeline", "Salad"],
}


def read_notebook(name):
    return nbformat.read(NOTEBOOK_DIRECTORY / f"{name}.ipynb", as_version=4)


def execute_notebook(notebook):
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": NOTEBOOK_DIRECTORY}}).execute()
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def test_notebooks_are_listed_cleared_and_use_only_public_api():
    assert sorted(path.stem for path in NOTEBOOK_DIRECTORY.glob("*.ipynb")) == list(EXPECTED_OUTPUTS)
    for name in EXPECTED_OUTPUTS:
        cells = [cell for cell in read_notebook(name).cells if cell.cell_type == "code"]
        assert not any(cell.outputs or cell.execution_count for cell in cells)
        code = "\n".join(cell.source for cell in cells)
        assert "from salad" not in code
        assert set(re.findall(r"\bsalad\.(\w+)", code)) <= set(salad.__all__)


@pytest.mark.slow
def test_notebook_falls_back_to_simulated_league_in_empty_workspace(tmp_path):
    notebook = read_notebook("2-shot-models")
    setups = {read_notebook(name).cells[1].source.partition("import salad")[2] for name in EXPECTED_OUTPUTS}
    assert len(setups) == 1
    notebook.cells = notebook.cells[:2]
    assert execute_notebook(notebook)[0].text.startswith("Simulated seasons")
    assert salad.load_tables(tmp_path / "home" / "demo").simulated


@pytest.mark.slow
@pytest.mark.parametrize("name", EXPECTED_OUTPUTS)
def test_notebook_runs_on_salad_home(name, warm_home, league):
    outputs = execute_notebook(read_notebook(name))
    assert str(league.tables.seasons) in outputs[0].text
    assert not [output for output in outputs if output.get("name") == "stderr"]
    for expected_text in EXPECTED_OUTPUTS[name]:
        assert expected_text in json.dumps(outputs)
