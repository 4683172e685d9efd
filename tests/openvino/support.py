"""A short way from a small model to its forms under OpenVINO."""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import openvino as ov

import lpcore
from lpcore.quantization import QuantizationOptions, QuantizationSpace
from lpcore_openvino import Options, driver
from lpcore_openvino.adaptor import OpenVinoAdaptor
from lpcore_openvino.backend import OpenVinoBackend
from lpcore_openvino.kernels import Kernel
from tests.ort.support import error, run

RUNTIME = lpcore.Runtime(threads=1)
HAS_BFLOAT16 = driver.default_precision() == "bf16"
PLAIN = """
import json, sys, numpy as np, openvino
assert not [name for name in sys.modules if name.startswith("lpcore")]
np.save(sys.argv[3], openvino.compile_model(sys.argv[1], "CPU", json.loads(sys.argv[4]))(dict(np.load(sys.argv[2])))[0])
"""


def saved(folder, proto):
    onnx.save(proto, path := folder / "net.onnx")
    return path


def as_ir(folder, proto, *, compress=False):
    path = folder / "net.xml"
    ov.save_model(ov.Core().read_model(proto.SerializeToString()), path, compress_to_fp16=compress)
    return path


def infer(path, feed, **options):
    """In plain OpenVINO, under its default options."""
    return ov.compile_model(path, "CPU", options)(feed)[0]


def infer_apart(path, feed, *, on_avx2=False):
    """The same in a fresh process without lpcore, whose kernels may be held to those of a CPU with only AVX2."""
    options, variables = ({driver.PRECISION: "f32"}, {"ONEDNN_MAX_CPU_ISA": "AVX2"}) if on_avx2 else ({}, {})
    np.savez(given := path.with_name("feed.npz"), **feed)
    command = [sys.executable, "-c", PLAIN, path, given, found := path.with_name("found.npy")]
    subprocess.run([*command, json.dumps(options)], env=os.environ | variables, check=True)
    return np.load(found)


def products(path):
    """How many convolutions and products the runtime runs in each type."""
    kernels = (Kernel(**each) for each in driver.kernels_of(ov.compile_model(path, "CPU")))
    found = (kernel for kernel in kernels if kernel.multiplies)
    return Counter("int8" if kernel.is_integer else kernel.precision for kernel in found)


def nodes(path, kind):
    return [node for node in ov.Core().read_model(path).get_ordered_ops() if node.get_type_name() == kind]


def recipe_of(folder):
    return json.loads((folder / "recipe.json").read_text())


class Opened:
    def __init__(self, folder, proto, data, *, source=None, resource="seconds", target="portable", **options):
        self.proto, self.data, self._folder = proto, data, folder
        adaptor, batches = OpenVinoAdaptor(Options()), [lpcore.Batch(feed) for feed in data]
        request = lpcore.SpaceRequest(
            kind="quantization",
            options=QuantizationOptions(**options),
            work=Path(tempfile.mkdtemp(dir=folder)),
            calibration=batches,
            samples=batches[:2],
            resources=frozenset({resource}),
            approach="auto",
            target=target,
            overrides=(),
            threads=1,
            seed=0,
            progress=lambda *_: None,
        )
        loaded = adaptor.load(source or saved(request.work, proto), RUNTIME)
        self.backend = OpenVinoBackend(loaded, request, Options(bfloat16="on"))
        self.space = QuantizationSpace(self.backend, request)
        self.layout = self.space.layout

    def recipe(self, option="static", choices=None, **knobs):
        """Every site that can takes the option."""
        chosen = {site.name: option for site in self.layout.sites if option in site.options} | (choices or {})
        return self.layout.complete(lpcore.Recipe(chosen, knobs))

    def build(self, *arguments, **knobs):
        return self.space.build(self.recipe(*arguments, **knobs), Path(tempfile.mkdtemp(dir=self._folder)))

    def error(self, path, feed=None, **options):
        feed = feed or self.data[0]
        return error(infer(path, feed, **options), run(self.proto, feed)[0])
