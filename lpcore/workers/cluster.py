"""The workers of a Dask cluster."""

import contextlib
import re
import warnings
from typing import Any

from lpcore import InputError
from lpcore.errors import describe
from lpcore.process.failures import Failure, Lost
from lpcore.workers.peer import Peer
from lpcore.workers.state import WorkerState

try:
    import distributed
except ImportError as error:
    raise InputError("--scheduler needs Dask. Install lpcore[cluster].") from error

dask: Any = distributed  # which has few annotations
warnings.filterwarnings("ignore", "Sending large graph", UserWarning)  # a batch goes once, as Dask advises

CONNECTING_SECONDS = 10
POLL_SECONDS, FETCHING_SECONDS = 0.5, 60.0


def _new_state() -> WorkerState:
    return WorkerState(dask.get_worker().local_directory)


class _Call:
    """A call as one object, in which Dask does not search the arguments for its own keys."""

    def __init__(self, method: str, arguments: tuple[Any, ...]) -> None:
        self.method, self.arguments = method, arguments


def _answer(state: WorkerState, call: _Call) -> Any:
    try:
        return getattr(state, call.method)(*call.arguments)
    except Exception as error:
        return Failure.of(error)


def _workers(client: Any) -> dict[str, int]:
    """Each worker's threads, by its address."""
    return dict(client.nthreads(callback_timeout=CONNECTING_SECONDS))


class _Link:
    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address
        self._state = self._submit(_new_state)

    def _submit(self, *task: Any) -> Any:
        return self._client.submit(*task, workers=[self._address], allow_other_workers=False, pure=False)

    def _awaited(self, future: Any) -> Any:
        seconds = POLL_SECONDS
        # A task that is tied to a dead worker would wait for it for ever.
        while self._state is not None:
            with contextlib.suppress(TimeoutError):
                return future.result(timeout=seconds)
            if self._address not in _workers(self._client):
                break
            if future.done():  # so the answer is large, or the line slow
                seconds = min(2 * seconds, FETCHING_SECONDS)
        raise Lost("it left the cluster")

    def call(self, method: str, *arguments: Any) -> Any:
        try:
            answer = self._awaited(self._submit(_answer, self._state, _Call(method, arguments)))
        except Lost:
            raise
        except Exception as error:  # also where lpcore is not installed there
            raise Lost(describe(error)) from error
        if isinstance(answer, Failure):
            raise answer.error()
        return answer

    def close(self) -> None:
        self._state = None  # and the cluster forgets what no future stands for


class Cluster:
    def __init__(self, address: str) -> None:
        if not re.fullmatch(r"(tcp|tls)://\S+:\d{1,5}", address):
            raise InputError(f"--scheduler must be an address such as tcp://HOST:8786, not {address!r}.")
        self._address, self._client = address, None
        self._met: set[str] = set()

    def close(self) -> None:
        if self._client is not None:
            with contextlib.suppress(OSError):
                self._client.close(timeout=CONNECTING_SECONDS)

    def newcomers(self) -> list[Peer]:
        """The workers that have joined since the last call."""
        try:
            client = self._client or dask.Client(
                self._address, timeout=CONNECTING_SECONDS, set_as_default=False
            )
            self._client = client
            new = {address: cores for address, cores in _workers(client).items() if address not in self._met}
            self._met.update(new)
            return [Peer(address, _Link(client, address), cores) for address, cores in sorted(new.items())]
        except Exception as error:
            raise InputError(
                f"The scheduler {self._address} cannot be reached ({describe(error)})."
            ) from error
