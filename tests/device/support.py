"""An SSH server on loopback, and ways to see and harm what runs on a device."""

import contextlib
import json
import os
import shlex
import socket
import subprocess
from pathlib import Path

import numpy as np
import psutil

import lpcore
from tests.core.shell import wait_until
from tests.ort.support import normal

IMAGES = normal(64, 3, 16, 16)
# No outcome depends on a timing, and the winner is timed all the same.
FOR_SIZE = {"metric": "fidelity", "max_loss": "20%", "objective": "size", "approach": "static", "threads": 1}


def tune(model, device, **settings):
    settings = {"data": IMAGES, "out": model.parent / "out"} | FOR_SIZE | settings
    return lpcore.tune(model, device=device, **settings)


def processes(remote):
    """The Pythons whose temporary folder is that one."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.cmdline()[-2:] == ["-u", "-i"] and process.environ().get("TMPDIR") == str(remote):
                found.append(process)
    return found


def workers(remote):
    agents = processes(remote)
    return [process for process in agents if process.parent() in agents]


def kill(victims):
    assert victims
    for victim in victims:
        victim.kill()


def outputs_on(device, model, feeds, folder):
    """From the device's own runtime, without any of lpcore's code."""
    np.save(folder / "feeds.npy", feeds)
    code = (
        "import sys, numpy as np, onnxruntime as ort\n"
        "model, folder = sys.argv[1:]\n"
        "session = ort.InferenceSession(model, providers=['CPUExecutionProvider'])\n"
        "name = session.get_inputs()[0].name\n"
        "found = [session.run(None, {name: x[None]})[0] for x in np.load(folder + '/feeds.npy')]\n"
        "np.save(folder + '/found.npy', np.concatenate(found))\n"
    )
    subprocess.run([*shlex.split(device), "-c", code, model, folder], check=True)
    return np.load(folder / "found.npy")


def stored_text(folder):
    return "".join(
        path.read_text() for path in folder.rglob("*") if path.suffix in (".json", ".jsonl", ".html")
    )


def failures(folder):
    entries = map(json.loads, (folder / "journal.jsonl").read_text().splitlines())
    return [entry["failure"] for entry in entries if "failure" in entry]


class Sshd:
    """It lets only this user in, by a key that is made for it."""

    def __init__(self, program, folder):
        folder.mkdir()
        self._program, self._folder = program, folder
        for key in ("host", "user"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        (folder / "known").write_text(f"[127.0.0.1]:{self._port} {(folder / 'host.pub').read_text()}")
        (folder / "config").write_text(
            f"ListenAddress 127.0.0.1:{self._port}\nHostKey {folder / 'host'}\nPidFile none\nStrictModes no\n"
            f"AuthorizedKeysFile {folder / 'user.pub'}\nAuthenticationMethods publickey\nDisableForwarding yes\n"
        )
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        self.start()

    def start(self):
        self._process = psutil.Popen([self._program, "-D", "-f", self._folder / "config"])
        wait_until(lambda: any(each.status == "LISTEN" for each in self._process.net_connections()))

    def command(self, python):
        options = [
            f"-oUserKnownHostsFile={self._folder / 'known'}",
            "-oBatchMode=yes",
            "-oIdentitiesOnly=yes",
        ]
        login = ["ssh", "-F", "none", "-i", str(self._folder / "user"), "-p", str(self._port), *options]
        return f"{shlex.join(login)} 127.0.0.1 {python}"

    def drop(self):
        """Kills the server's side of every connection."""
        kill([each for each in self._process.children(recursive=True) if each.name().startswith("sshd")])

    def stop(self):
        self._process.kill()
        self._process.wait()
