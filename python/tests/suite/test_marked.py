import os
import pathlib
from urllib.parse import urlsplit

import pytest
from provider import send

pytestmark = pytest.mark.atmostonce(faults=["drop-reply"])


@pytest.mark.atmostonce(must_pass=True)
def test_read_must_pass(request):
    assert send(request.getfixturevalue("port"), "/balance", method="GET", tries=1)


@pytest.mark.xfail(strict=True)
@pytest.mark.atmostonce(scenario="links/api.toml")
def test_known_bug():
    assert send(urlsplit(os.environ["API_URL"]).port)


def test_broken():
    pathlib.Path("ran-outside").touch()
    assert 1 + 1 == 3


def test_skipped():
    pytest.skip("not today")


@pytest.mark.atmostonce(deep=2)
def test_slip():
    pass
