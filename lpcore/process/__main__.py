"""The child's side: it makes one object, and answers calls to it until its parent is gone."""

import logging
import os
import pickle
import queue
import signal
import sys
import threading
from typing import IO

from lpcore.process import child
from lpcore.process.failures import Failure, OutOfTime
from lpcore.process.machine import die_with_parent


class _Forwarder(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        child.tell_parent("log", (record.levelno, record.getMessage()))


def _listen(pipe: IO[bytes], calls: "queue.SimpleQueue[bytes]") -> None:
    child.receive(pipe, calls)
    os._exit(0)  # the parent is gone, and its files are no longer this process's to tidy


def main() -> None:
    die_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    # Users' code and native libraries must neither read the calls nor print among the answers.
    incoming, child.to_parent = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    log = logging.getLogger("lpcore")
    log.addHandler(_Forwarder())
    log.setLevel(logging.INFO)
    log.propagate = False
    calls: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(incoming, calls), daemon=True).start()
    making, held = calls.get(), None
    while call := calls.get():
        try:
            if held is None:
                factory, given = pickle.loads(making)
                held = factory(*given)
            method, arguments = pickle.loads(call)
            answer = getattr(held, method)(*arguments)
        except (Exception, SystemExit, OutOfTime) as error:
            answer = Failure.of(error)
        child.tell_parent("answer", answer)


main()
