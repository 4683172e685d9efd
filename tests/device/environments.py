"""Makes the Pythons that stand for devices, none of which has lpcore: `python environments.py FOLDER`.

The one for Arm is Debian's, unpacked into a folder and run by qemu-user. It is left out where those are missing.
"""

import shutil
import subprocess
import sys
from pathlib import Path

PACKAGES = {
    "current": ["numpy", "onnxruntime", "openvino", "ai-edge-litert"],
    "old": ["numpy<2", "onnxruntime==1.15.1" if sys.version_info < (3, 12) else "onnxruntime==1.17.3"],
    "bare": ["numpy"],
}
# Before version 8.2, QEMU shows the host's own file, on which ONNX Runtime crashes.
CPU_INFO = """processor\t: {}
Features\t: fp asimd aes crc32 atomics fphp asimdhp cpuid asimdrdm asimddp
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x4
CPU part\t: 0xd0b
CPU revision\t: 1

"""


def run(*command):
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)


def make_arm(root):
    downloads = root / "downloads"
    for folder in ("lists/partial", "archives/partial"):
        (downloads / folder).mkdir(parents=True, exist_ok=True)
    options = {
        "APT::Architecture": "arm64",
        "APT::Architectures": "arm64",
        "APT::Sandbox::User": "root",
        "Dir::State::Lists": downloads / "lists",
        "Dir::State::status": "/dev/null",
        "Dir::Cache": downloads,
        "Debug::NoLocking": "1",
    }
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in options.items())]
    run(*apt, "update")
    run(*apt, "install", "--download-only", "--no-install-recommends", "python3", "libstdc++6")
    for package in downloads.glob("archives/*.deb"):
        run("dpkg", "--extract", package, root)
    shutil.rmtree(downloads)
    if not (root / "lib").exists():
        (root / "lib").symlink_to("usr/lib")
    version = (root / "usr/bin/python3").readlink().name.removeprefix("python")
    wheels = [
        "--python-platform",
        "aarch64-manylinux_2_28",
        "--python-version",
        version,
        "numpy",
        "onnxruntime",
    ]
    run("uv", "pip", "install", "--quiet", "--target", root / "usr/lib/python3/dist-packages", *wheels)
    (root / "proc").mkdir(exist_ok=True)
    (root / "proc/cpuinfo").write_text("".join(map(CPU_INFO.format, range(2))))


def main(folder):
    for name, packages in PACKAGES.items():
        run("uv", "venv", "--quiet", "--allow-existing", "--python", sys.executable, folder / name)
        run("uv", "pip", "install", "--quiet", "--python", folder / name / "bin/python", *packages)
    if (
        shutil.which("qemu-aarch64")
        and shutil.which("apt-get")
        and not (folder / "arm/proc/cpuinfo").exists()
    ):
        make_arm(folder / "arm")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
