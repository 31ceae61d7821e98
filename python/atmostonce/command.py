"""From a test and its options to the `atmostonce run` that explores it."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import sys
import sysconfig
from importlib import metadata
from pathlib import Path

import pytest

from .plugin import MARKER, TRIAL

Options = dict[str, object]


class CannotExplore(Exception):
    """The message says why, and what to do."""


def options_of(item: pytest.Item) -> Options:
    """The command line's, then those of the module's marker, the class's and the test's own."""
    listed: dict[str, list[object]] = {}
    for text in item.config.getoption("atmostonce_option"):
        name, has_value, value = text.partition("=")
        listed.setdefault(name.replace("-", "_"), []).append(value if has_value else True)
    options: Options = {name: values[0] if len(values) == 1 else values for name, values in listed.items()}
    for marker in reversed(list(item.iter_markers(MARKER))):
        if marker.args:
            raise CannotExplore('the marker takes only named options, as in scenario="links.toml" or depth=2')
        options.update(marker.kwargs)
    return options


def run_command(item: pytest.Item, options: Options, out: Path) -> list[str]:
    flags = {"mocks": not options.get("no_sandbox"), **options, "out": from_start(item.config, out)}
    scenario = flags.pop("scenario", None)
    if flags.get("schema"):
        flags["schema"] = find_file(item, flags["schema"])
    words = [binary(), "run"]
    if scenario:
        words.append(find_file(item, scenario))
    for name, values in flags.items():
        flag = "--" + name.replace("_", "-")
        for value in values if isinstance(values, (list, tuple)) else [values]:
            if value is True:
                words.append(flag)
            elif value is not False and value is not None:
                words.append(f"{flag}={value}")
    return [*words, "--", *job(item)]


def job(item: pytest.Item) -> list[str]:
    """The user's own pytest command, narrowed to one test."""
    config = item.config
    test = f"{from_start(config, item.path)}::{name_in_file(item)}"
    words = [*pytest_command(config), "-p", TRIAL, f"--atmostonce-trial={test}"]
    # Coverage starts before any plugin could take its option back.
    if config.getoption("cov_source", None):
        words.append("--no-cov")
    return [*words, *map(str, config.invocation_params.args)]


def pytest_command(config: pytest.Config) -> list[str]:
    """`python -m` puts the current folder on the import path, so it is used only if that is there already."""
    script = Path(sysconfig.get_path("scripts"), "pytest")
    if script.is_file() and not {"", str(config.invocation_params.dir)} & set(sys.path):
        return [by_name(str(script))]
    return [by_name(sys.executable), "-m", "pytest"]


def by_name(program: str) -> str:
    """A program's bare name if the PATH leads there, so that a replay file works on another machine."""
    name = os.path.basename(program)
    return name if shutil.which(name) == program else program


def binary() -> str:
    """The command that came with this plugin, or else the one on the PATH."""
    try:
        files = metadata.files("atmostonce") or []
    except metadata.PackageNotFoundError:
        files = []
    installed = (os.path.normpath(file.locate()) for file in files if file.name == "atmostonce")
    path = next(filter(os.path.isfile, installed), None) or shutil.which("atmostonce")
    if path is None:
        raise CannotExplore("the `atmostonce` command is missing; install its wheel again")
    return by_name(path)


def name_in_file(item: pytest.Item) -> str:
    """A node id would not do, since plugins add to it."""
    chain = item.listchain()
    files = [at for at, node in enumerate(chain) if isinstance(node, pytest.File)]
    return "::".join(node.name for node in chain[max(files, default=0) + 1 :])


def find_file(item: pytest.Item, name: object) -> str:
    folders = [item.path.parent, item.config.rootpath, item.config.invocation_params.dir]
    for folder in folders:
        if (folder / str(name)).is_file():
            return from_start(item.config, folder / str(name))
    raise CannotExplore(f"there is no file {name}, beside {item.path.name} or in {item.config.rootpath}")


def from_start(config: pytest.Config, path: Path) -> str:
    """A path from the folder where pytest was started, if it is below that."""
    start = config.invocation_params.dir
    return str(path.relative_to(start) if path.is_relative_to(start) else path)


def out_folder(item: pytest.Item, options: Options) -> Path:
    config = item.config
    given = options.get("out") or config.getoption("atmostonce_out")
    if given:
        base = config.invocation_params.dir / str(given)
    elif hasattr(config, "cache"):
        base = config.cache.mkdir("atmostonce")
    else:
        base = config.rootpath / "reports" / "pytest"
    readable = re.sub(r"[^A-Za-z0-9_]+", "-", item.name.partition("[")[0])[:80]
    digest = hashlib.sha256(item.nodeid.encode(errors="replace")).hexdigest()[:8]
    return base / f"{readable}-{digest}"
