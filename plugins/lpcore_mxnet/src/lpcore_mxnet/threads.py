"""How many threads MXNet computes on."""

import ctypes
import logging
import sys

log = logging.getLogger("lpcore")

CPU_CONTEXT = (ctypes.c_int * 2)(1, 0)
NO_ARRAYS = (None, 0, None, 0)


class _Threads:
    """Sets MXNet's number of threads.

    MXNet caches kernels with scratch space for the threads that they met, and crashes if more arrive. So once it
    may have run anything, the count can only go down.
    """

    def __init__(self) -> None:
        self._is_unused = "mxnet" not in sys.modules
        self._asked: set[int] = set()
        self._count = 0
        # OpenMP keeps a count for each thread, so it has to be set from within the engine's own worker.
        self._callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(self._set)

    def use(self, count: int) -> None:
        if count in self._asked:
            return
        import mxnet as mx

        pushed = mx.base._LIB.MXEnginePushSyncND(
            self._callback, ctypes.c_void_p(count), None, CPU_CONTEXT, *NO_ARRAYS, None, 0, None
        )
        mx.base.check_call(pushed)
        mx.nd.waitall()
        self._asked.add(count)
        self._is_unused = False
        if self._count < count:
            log.warning(
                "MXNet has started on %d threads and cannot be raised to %d. Set OMP_NUM_THREADS before it starts.",
                self._count,
                count,
            )

    def _set(self, _context: object, count: int) -> None:
        from mxnet.base import _LIB

        self._count = count if self._is_unused else min(count, _LIB.omp_get_max_threads())
        _LIB.MXSetNumOMPThreads(self._count)


use_threads = _Threads().use
