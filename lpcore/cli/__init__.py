"""The `lpcore` command."""

import os
import signal
import sys
import traceback

from lpcore.cli.commands import build_app
from lpcore.errors import InputError, LpcoreError
from lpcore.registry import Registry


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        build_app(Registry(), sys.argv[1:])(sys.argv[1:], prog_name="lpcore")
    except LpcoreError as error:
        if os.environ.get("LPCORE_DEBUG"):
            traceback.print_exc()
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt:
        sys.exit(130)
