"""The built-in objectives."""

from lpcore import Candidate, Estimate, Resource


class Latency:
    unit = "ms"
    higher_is_better = False
    resource: Resource = "seconds"

    def measure(self, candidate: Candidate) -> Estimate:
        return candidate.latency_ms


class Throughput:
    unit = "samples/s"
    higher_is_better = True
    resource: Resource = "seconds"

    def measure(self, candidate: Candidate) -> Estimate:
        return candidate.throughput


class Size:
    unit = "bytes"
    higher_is_better = False
    resource: Resource = "bytes"

    def measure(self, candidate: Candidate) -> Estimate:
        return Estimate.exact(candidate.size_bytes)


class Memory:
    unit = "bytes"
    higher_is_better = False
    resource: Resource = "memory"

    def measure(self, candidate: Candidate) -> Estimate:
        return candidate.peak_memory_bytes
