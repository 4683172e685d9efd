"""Run the benchmarks, and write their tables into docs/benchmarks.md.

Each case keeps its figures in $LPCORE_BENCH_CACHE, or else in .cache/benchmarks, and is not run again. A suite's
tables are written only when all its cases have been measured on one processor. Data is read from
$LPCORE_ASSETS/data. Timings need an otherwise idle machine.
"""

from __future__ import annotations

import argparse
import signal
import sys
from pathlib import Path

from benchmarks.markdown import rewrite
from benchmarks.paths import REPOSITORY
from benchmarks.suite import Incomplete, Suite
from benchmarks.suites import ON_THE_PAGE, SUITES


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"of: {', '.join(SUITES)}; by default those on the page")
    add("--cases", nargs="+", default=[], metavar="NAME", help="run only these cases of the suites")
    add("--again", action="store_true", help="repeat the cases that have figures")
    add("--tables-only", action="store_true", help="run nothing, and write the tables from the kept figures")
    add("--page", type=Path, default=REPOSITORY / "docs" / "benchmarks.md", help="where the tables go")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"there is no suite {', '.join(sorted(unknown))}; choose from {', '.join(SUITES)}")
    options.suites = [SUITES[name] for name in options.suites] or ON_THE_PAGE
    cases = dict.fromkeys(case for suite in options.suites for case in suite.cases)
    if unknown := set(options.cases) - set(cases):
        parser.error(f"there is no case {', '.join(sorted(unknown))}; choose from {', '.join(cases)}")
    if not options.page.is_file():
        parser.error(f"{options.page} is not a file")
    return options


def publish(suite: Suite, page: Path) -> None:
    try:
        tables = suite.rendered()
    except Incomplete as reason:
        print(f"{suite.name}: the page is left as it is, since {reason}.", file=sys.stderr)
        return
    print(*tables.values(), sep="\n\n", end="\n\n", flush=True)
    if suite in ON_THE_PAGE:
        rewrite(page, tables)


def main() -> None:
    options = parse()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # unwinding stops the case that is running
    for suite in options.suites:
        if not options.tables_only:
            suite.run(options.cases, options.again)
        publish(suite, options.page)


if __name__ == "__main__":
    main()
