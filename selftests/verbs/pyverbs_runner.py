# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Runs rdma-core's test suite and prints KTAP: pyverbs_runner.py SKIPS TEXT [SUITE OPTION...].

The suite cannot run in one process, and importing it for each test would take minutes under
emulation, so each test runs in a fork of this interpreter.
"""

import gc
import importlib
import multiprocessing
import os
import signal
import sys
import tempfile
import types
import unittest
from pathlib import Path

SUITE = Path("/usr/share/doc/rdma-core/tests")
OTHER_VENDORS = ("test_mlx5", "test_efa", "test_cuda")
LEAST_PASSES = 145
AT_ONCE = 2
# These all listen on the same port.
ONE_AT_A_TIME = "test_rdmacm"
TEST_SECONDS = 120
SKIPPED = 77


def load_tests(options):
    sys.path.insert(0, str(SUITE))
    sys.argv[1:] = options
    # The suite's own __init__.py would import the other vendors' tests too.
    package = sys.modules["tests"] = types.ModuleType("tests")
    package.__path__ = [str(SUITE)]
    package.parser = importlib.import_module("args_parser").parser
    package.parser.parse_args()
    for file in sorted(SUITE.glob("test_*.py")):
        if not file.name.startswith(OTHER_VENDORS):
            module = importlib.import_module(f"tests.{file.stem}")
            for group in unittest.defaultTestLoader.loadTestsFromModule(module):
                yield from group


def load_skips(path):
    lines = Path(path).read_text().splitlines()
    return dict(line.split(maxsplit=1) for line in lines if line and not line.startswith("#"))


def run(test):
    """Returns an exit status, having printed the failures or the reason for a skip."""
    result = unittest.TestResult()
    test.run(result)
    for process in multiprocessing.active_children():
        process.kill()
        process.join()
    for _, trace in result.errors + result.failures:
        print(trace)
    if not result.wasSuccessful():
        return 1
    for _, reason in result.skipped:
        print(reason)
    return SKIPPED if result.skipped else 0


def start(test, log):
    child = os.fork()
    if child:
        return child
    status = 1
    try:
        for stream in sys.stdout, sys.stderr:
            os.dup2(log.fileno(), stream.fileno())
        signal.alarm(TEST_SECONDS)
        status = run(test)
    finally:
        os._exit(status)


def next_to_start(waiting, running):
    """Prefers the tests that cannot overlap each other, so that the rest can overlap them."""
    busy = any(name.startswith(ONE_AT_A_TIME) for name, _ in running.values())
    ready = [name for name in waiting if name.startswith(ONE_AT_A_TIME) != busy]
    return next(iter(ready if ready or busy else waiting), None)


def outcomes(tests):
    """Yields each test's name, exit status and lines of output, as it ends."""
    waiting, running = dict(tests), {}
    while waiting or running:
        while len(running) < AT_ONCE and (name := next_to_start(waiting, running)):
            log = tempfile.TemporaryFile("w+", dir="/run", errors="replace")
            running[start(waiting.pop(name), log)] = name, log
        child, status = os.wait()
        name, log = running.pop(child)
        with log:
            log.seek(0)
            yield name, os.waitstatus_to_exitcode(status), log.read().splitlines()


def report(number, name, status, output, skip):
    if skip is None and status == 0:
        print(f"ok {number} {name}")
        return True
    if status == SKIPPED and output[-1] == skip:
        print(f"ok {number} {name} # SKIP {skip}")
        return True
    for line in output:
        print(f"# {line}")
    outcome = {0: "a pass", SKIPPED: "a skip"}.get(status, f"exit status {status}")
    print(f"# expected {f'a skip ({skip})' if skip else 'a pass'}, got {outcome}")
    print(f"not ok {number} {name}")
    return False


def main(skips_path, pattern, *options):
    sys.stdout.reconfigure(line_buffering=True)
    skips = load_skips(skips_path)
    tests = {test.id().removeprefix("tests."): test for test in load_tests(options)}
    if unknown := skips.keys() - tests.keys():
        sys.exit(f"{skips_path} lists tests that the suite lacks: {sorted(unknown)}")
    if len(tests) - len(skips) < LEAST_PASSES:
        sys.exit(f"{len(tests)} tests, less {len(skips)} skips, are fewer than {LEAST_PASSES}")
    tests = {name: test for name, test in tests.items() if pattern in name}
    # A collection would make each child copy the whole heap.
    gc.freeze()
    print(f"KTAP version 1\n1..{len(tests)}")
    verdicts = [
        report(number, name, status, output, skips.get(name))
        for number, (name, status, output) in enumerate(outcomes(tests), 1)
    ]
    sys.exit(not all(verdicts))


main(*sys.argv[1:])
