"""The plugin comes from this checkout, and the command from the build that is there: `ATMOSTONCE`, or the debug one."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def environment():
    target = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"))
    binary = Path(os.environ.get("ATMOSTONCE", target / "debug" / "atmostonce")).absolute()
    assert binary.is_file(), "build the command first: cargo build"
    return {
        **{name: value for name, value in os.environ.items() if not name.startswith(("PYTEST_", "GITHUB_"))},
        "PATH": f"{binary.parent}:{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT / "python"),
        # Each trial starts pytest, so it loads only the plugins that a test names.
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTEST_PLUGINS": "atmostonce.plugin",
        "NO_COLOR": "1",
        "COLUMNS": "200",
    }
