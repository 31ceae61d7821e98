"""`atmostonce replay` at a terminal, which only a pseudo-terminal can show."""

import asyncio
import os
import pty
import re
import select
import socket
import subprocess
import termios
import time

import aiohttp
import pytest

PLAN = "503-after at api POST /charges #1"
# Longer than the job's deadline and the trial's timeout.
THINKING = 5

SCENARIO = """
timeout = "4s"
[job.job]
command = {command}
deadline = "4s"
[http.api]
env = "API_URL"
"""

PYTHON = """
import http.client, os, time
for attempt in range(2):
    link = http.client.HTTPConnection(os.environ["API_URL"].removeprefix("http://"))
    link.request("POST", "/charges", b"order=42")
    status = link.getresponse().status
    began = time.monotonic()
    # STOP
    if status == 200:
        break
"""

NODE = """
const http = require("http");
const charge = () => http.request(process.env.API_URL + "/charges", { method: "POST", agent: false }, (reply) => {
  const status = reply.resume().statusCode;
  if (status != 200) { debugger; charge(); }
}).end("order=42");
charge();
"""


class Terminal:
    def __init__(self, folder, environment):
        self.own, self.theirs = pty.openpty()
        self.seen = ""
        self.process = subprocess.Popen(
            ["setsid", "--ctty", "--wait", "atmostonce", "replay", "reports/latest/replays/pay-1.json"],
            cwd=folder,
            env=environment,
            stdin=self.theirs,
            stdout=self.theirs,
            stderr=self.theirs,
        )

    def expect(self, pattern):
        while not (found := re.search(pattern, self.seen)):
            assert select.select([self.own], [], [], 60)[0], f"no {pattern} in:\n{self.seen}"
            self.seen += os.read(self.own, 4096).decode(errors="replace")
        self.seen = self.seen[found.end() :]
        return found

    def type(self, keys):
        os.write(self.own, keys.encode())


@pytest.fixture
def replay(tmp_path, environment):
    """Finds the double charge of a program, puts in its breakpoint, and replays it at a terminal."""
    terminals = []

    def replay(command, source, stop="", **variables):
        program = tmp_path / command[-1]
        program.write_text(source)
        (tmp_path / "pay.toml").write_text(SCENARIO.format(command=command))
        run = ["atmostonce", "run", "pay.toml", "--fault", PLAN]
        found = subprocess.run(run, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
        assert "at-most-once" in found.stdout
        program.write_text(source.replace("# STOP", stop))
        terminals.append(Terminal(tmp_path, {**environment, **variables}))
        return terminals[-1]

    yield replay
    for terminal in terminals:
        terminal.process.kill()
        terminal.process.wait()


def test_pdb_has_the_terminal_in_the_faulted_trial_alone_and_no_time_passes_for_the_harness(replay):
    terminal = replay(["python3", "pay.py"], PYTHON, "breakpoint()", API_TOKEN="Zq81hTr7Lm20xWv5")
    terminal.expect(r"\(Pdb\) ")
    time.sleep(THINKING)
    terminal.type("p 'saw', status, time.monotonic() - began < 600, os.environ['API_TOKEN']\n")
    terminal.expect(r"'saw', 503, True, '\[redacted")
    terminal.expect(r"\(Pdb\) ")
    terminal.type("continue\n")
    terminal.expect(r"\(Pdb\) ")
    terminal.type("continue\n")
    rest = terminal.expect(r"(?s).*at-most-once.*Summary")[0]
    assert "settles" not in rest
    assert "job printed" not in rest
    assert terminal.process.wait() == 1


def test_ctrl_c_at_a_breakpoint_ends_the_replay_and_leaves_the_terminal_as_it_was(replay):
    terminal = replay(["python3", "pay.py"], PYTHON, "import tty; os.isatty(0) and tty.setcbreak(0); breakpoint()")
    terminal.expect(r"\(Pdb\) ")
    assert not termios.tcgetattr(terminal.theirs)[3] & termios.ECHO
    terminal.type("\x03")
    terminal.expect("interrupted")
    assert terminal.process.wait() == 3
    assert termios.tcgetattr(terminal.theirs)[3] & termios.ECHO


@pytest.fixture
def port():
    """One that the kernel gives to nobody else, and on which the harness can still listen."""
    with socket.socket() as keeper:
        keeper.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        keeper.bind(("127.0.0.1", 0))
        yield keeper.getsockname()[1]


def test_a_debugger_outside_reaches_nodes_inspector(replay, port):
    terminal = replay(["node", "pay.js"], NODE, NODE_OPTIONS=f"--inspect-brk={port}")
    address = terminal.expect(r"(ws://127\.0\.0\.1:\S+)\s")[1]
    assert asyncio.run(asyncio.wait_for(status_at_the_breakpoint(address), 60)) == 503
    assert "settles" not in terminal.expect(r"(?s).*at-most-once.*Summary")[0]
    assert terminal.process.wait() == 1


async def status_at_the_breakpoint(address):
    async with aiohttp.ClientSession() as session, session.ws_connect(address) as inspector:

        async def ask(method, until, **params):
            await inspector.send_json({"id": 1, "method": method, "params": params})
            while not until(message := await inspector.receive_json()):
                pass
            return message

        def answered(message):
            return "id" in message

        def paused(message):
            return message.get("method") == "Debugger.paused"

        await ask("Debugger.enable", answered)
        await ask("Runtime.runIfWaitingForDebugger", paused)
        frame = (await ask("Debugger.resume", paused))["params"]["callFrames"][0]["callFrameId"]
        await asyncio.sleep(THINKING)
        answer = await ask("Debugger.evaluateOnCallFrame", answered, callFrameId=frame, expression="status")
        return answer["result"]["result"]["value"]
