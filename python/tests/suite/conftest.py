import subprocess
import sys
import threading

import provider
import pytest


def pytest_addoption(parser):
    parser.addoption("--path", help="an option that only this suite knows")


@pytest.fixture
def start():
    def start(*statuses):
        server = provider.server(*statuses)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return server.server_port

    return start


@pytest.fixture
def port(start):
    port = start()
    assert provider.send(port, "/reset", tries=1)
    yield port
    assert provider.send(port, "/reset", tries=1)


@pytest.fixture(scope="session")
def child():
    with subprocess.Popen([sys.executable, provider.__file__], stdout=subprocess.PIPE) as process:
        yield int(process.stdout.readline())
        process.kill()
