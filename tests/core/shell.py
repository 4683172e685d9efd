"""The `lpcore` command in a subprocess, with plugins installed beside it."""

import json
import os
import shutil
import subprocess
import sys
import time

PATIENCE = 120


class Shell:
    """Runs in a folder, whose `site` sub-folder is on the import path."""

    def __init__(self, folder):
        self.folder, self.site = folder, folder / "site"
        self.site.mkdir()
        self.started = []

    def install(self, name, target=None, source=None):
        info = self.site / f"{name}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[lpcore]\n{name} = {target or name}\n")
        if source is not None:
            (self.site / f"{name}.py").write_text(source)

    def uninstall(self, name, version="1.0"):
        shutil.rmtree(self.site / f"{name}-{version}.dist-info")

    def start(self, command, python=("-m", "lpcore"), **options):
        environment = os.environ | {"PYTHONPATH": str(self.site), "OPENBLAS_NUM_THREADS": "1"}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        arguments = [sys.executable, *python, *command.split()]
        self.started.append(subprocess.Popen(arguments, cwd=self.folder, env=environment, **pipes, **options))
        return self.started[-1]

    def run(self, command, code=0, **options):
        """Returns standard output and standard error."""
        return finish(self.start(command, **options), code)

    def json(self, command, code=0):
        return json.loads(self.run(f"{command} --json", code)[0])

    def close(self):
        for process in self.started:
            process.kill()
            process.wait()


def finish(process, code):
    output, errors = process.communicate(timeout=PATIENCE)
    assert process.returncode == code, errors
    assert "Traceback" not in errors
    return output, errors


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
