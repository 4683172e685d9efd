from benchmarks.suite import serve
from benchmarks.tensorflow import resnet50, selfie, tiny

MODULES = {"selfie": selfie} | dict.fromkeys(tiny.CASES, tiny)

serve(lambda case, scratch: MODULES.get(case, resnet50).run(case, scratch))
