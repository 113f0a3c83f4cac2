"""Create `.venv` with the Python in `.python-version`, and install Salad with its pinned dependencies.

This script runs on any Python 3 that has `venv`. It installs uv, which finds or downloads the required Python.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
SCRIPT_DIRECTORY = "Scripts" if os.name == "nt" else "bin"


def run_command(*arguments: object) -> None:
    """Run a command in the repository root, and exit with its status if it fails."""
    if status := subprocess.call([str(argument) for argument in arguments], cwd=ROOT):
        sys.exit(status)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dev", action="store_true", help="install editable, with the development tools")
    package = ["--editable", ".[dev]"] if parser.parse_args().dev else ["."]

    os.environ.setdefault("UV_COMPILE_BYTECODE", "1")
    with tempfile.TemporaryDirectory() as uv_environment:
        venv.create(uv_environment, with_pip=True)
        scripts = Path(uv_environment, SCRIPT_DIRECTORY)
        run_command(scripts / "python", "-m", "pip", "install", "--quiet", "-c", "constraints.txt", "uv")
        run_command(scripts / "uv", "venv", "--allow-existing", ".venv")
        run_command(scripts / "uv", "pip", "install", "--python", ".venv", "-c", "constraints.txt", *package)


if __name__ == "__main__":
    main()
