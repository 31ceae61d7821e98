"""Tests that know nothing of the harness."""

import asyncio
import os
import pathlib
import threading
import unittest

import provider
import pytest
from provider import send


@pytest.mark.parametrize("key", [None, "order::42 é"], ids=["blind", "keyed :: once"])
def test_retry(port, key, request):
    assert send(port, request.config.getoption("path") or "/v1/charges", key=key and "order-42")


@pytest.mark.asyncio
async def test_async_with_a_child(child):
    assert await asyncio.to_thread(send, child)


def test_one_shot_mock(start):
    assert send(start(200, 500))


class TestOld(unittest.TestCase):
    def setUp(self):
        self.server = provider.server()
        threading.Thread(target=self.server.serve_forever, daemon=True).start()
        self.assertTrue(send(self.server.server_port, "/reset", tries=1))

    def test_one_try(self):
        self.assertTrue(send(self.server.server_port, tries=1))


def test_no_operation(port):
    pathlib.Path("ran-as-usual").touch()


def test_fails_only_in_the_sandbox():
    assert "TRIAL_DIR" not in os.environ
