"""Headless Chromium, driven through its debugging pipe."""

import json
import os
import select
import shutil
import subprocess
from contextlib import contextmanager

import pytest

_FLAGS = (
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync", "--remote-debugging-pipe",
)  # fmt: skip
_PATIENCE = 60  # seconds of silence, after which the browser is taken to hang


class Tab:
    def __init__(self, process):
        self._process, self._buffer, self._sent, self._session, self.events = process, b"", 0, {}, []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Network", "Log", "Runtime"):
            self.call(f"{domain}.enable")

    def _receive(self):
        while b"\0" not in self._buffer:
            assert select.select([self._process.stdout], [], [], _PATIENCE)[0], "Chromium does not answer"
            chunk = os.read(self._process.stdout.fileno(), 1 << 20)
            assert chunk, "Chromium has stopped"
            self._buffer += chunk
        text, self._buffer = self._buffer.split(b"\0", 1)
        if "method" in (message := json.loads(text)):
            self.events.append(message)
        return message

    def call(self, method, **params):
        self._sent += 1
        request = {"id": self._sent, "method": method, "params": params} | self._session
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while (message := self._receive()).get("id") != self._sent:
            pass
        assert "result" in message, message
        return message["result"]

    def seen(self, *methods):
        return [event["params"] for event in self.events if event["method"] in methods]

    def open(self, path, width=1280, height=720):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)
        self.events.clear()
        self.call("Page.navigate", url=path.resolve().as_uri())
        while not self.seen("Page.loadEventFired"):
            self._receive()

    def evaluate(self, expression):
        return self.call("Runtime.evaluate", expression=expression, returnByValue=True)["result"]["value"]


@contextmanager
def browser_tab(profile):
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program or os.name != "posix":
        pytest.skip("the browser tests need chromium on PATH, and a POSIX shell")
    as_root = ["--no-sandbox"] * (os.geteuid() == 0)  # root cannot start it otherwise
    # Chromium reads commands on descriptor 3 and answers on 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", program, *_FLAGS, *as_root]
    with subprocess.Popen(
        [*command, f"--user-data-dir={profile}"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        try:
            yield Tab(process)
        finally:
            process.terminate()
