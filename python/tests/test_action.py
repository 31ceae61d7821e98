"""The scripts behind `action.yml`, on an archive made from a wheel whose command prints its arguments."""

import os
import platform
import subprocess
import zipfile
from pathlib import Path

import pytest

PACKAGING = Path(__file__).parents[2] / "packaging"
RELEASE = "owner/name/releases/download/v1.2.3"


@pytest.fixture
def step(tmp_path):
    wheel = tmp_path / f"atmostonce-1.2.3-py3-none-manylinux_2_28_{platform.machine()}.whl"
    with zipfile.ZipFile(wheel, "w") as files:
        files.writestr("atmostonce-1.2.3.data/scripts/atmostonce", "#!/bin/sh\nprintf '<%s>' \"$@\"\nexit 3\n")
        files.writestr("atmostonce-1.2.3.dist-info/licenses/LICENSE-MIT", "")
    (tmp_path / RELEASE).mkdir(parents=True)
    subprocess.run([PACKAGING / "archive", wheel, tmp_path / RELEASE], check=True)
    added = tmp_path / "path"
    added.touch()

    def step(script, **inputs):
        environment = {
            "PATH": ":".join([*added.read_text().splitlines(), os.environ["PATH"]]),
            "GITHUB_PATH": added,
            "GITHUB_SERVER_URL": tmp_path.as_uri(),
            "RUNNER_TEMP": tmp_path,
            "FROM": "",
            "REPOSITORY": "owner/name",
            "VERSION": "v1.2.3",
            **inputs,
        }
        script = PACKAGING / script
        return subprocess.run(script, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)

    return step


def test_it_installs_a_release_and_passes_arguments_as_text_and_the_exit_code_back(step):
    assert step("action-install").returncode == 0
    ran = step("action-run", ATMOSTONCE_ACTION_ARGS="run --fault 'a at b #1'\n-- $(id) `id` * ;id $HOME ''")
    assert ran.stdout == "<run><--fault><a at b #1><--><$(id)><`id`><*><;id><$HOME><>"
    assert ran.returncode == 3
    unclosed = step("action-run", ATMOSTONCE_ACTION_ARGS="run 'a")
    assert (unclosed.returncode, unclosed.stdout) == (2, "")


@pytest.mark.parametrize(
    ("version", "why"), [("main", "set `version`"), ("v1.2.3/../x", "set `version`"), ("v9.9.9", "cannot download")]
)
def test_a_version_that_is_no_release_is_refused(step, version, why):
    ran = step("action-install", VERSION=version)
    assert ran.returncode == 2
    assert why in ran.stderr


def test_a_damaged_archive_is_not_installed(step, tmp_path):
    [archive] = (tmp_path / RELEASE).glob("*.tar.gz")
    archive.write_bytes(archive.read_bytes() + b"\0")
    assert "checksum" in step("action-install").stderr
    assert not (tmp_path / "path").read_text()
