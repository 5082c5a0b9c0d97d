"""Starts the installed commands. It is outside the package, which a namesake may hide."""

import importlib.util
import sys
from pathlib import Path


def main() -> None:
    """Runs `compiler-opt`, or the command that the script is named after."""
    found = importlib.util.find_spec("compiler_opt")
    folder = Path(found.origin).parent if found and found.origin else None
    if folder and not (folder / "cli").is_dir():
        sys.exit(
            f"error: {folder} hides compiler-opt's package, whose name ml-compiler-opt's has too. "
            f"Take {folder.parent} off PYTHONPATH, or run this with `env -u PYTHONPATH` in front. "
            "If ml-compiler-opt is installed, give each a virtual environment of its own."
        )
    from compiler_opt.cli.main import main as run

    name = Path(sys.argv[0]).stem
    run(*[] if name == "compiler-opt" else [name])
