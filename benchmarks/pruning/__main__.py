import torch

from benchmarks.pruning import trained, untrained
from benchmarks.suite import serve

torch.set_num_threads(1)
serve(lambda case, scratch: trained.run(case, scratch) if case in trained.RUNS else untrained.run(scratch))
