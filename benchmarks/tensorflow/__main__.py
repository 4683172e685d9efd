from benchmarks.suite import serve
from benchmarks.tensorflow import resnet50, tiny

serve(lambda case, scratch: (tiny if case in tiny.CASES else resnet50).run(case, scratch))
