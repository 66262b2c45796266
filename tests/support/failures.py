"""Keeps a suite's output as it passes by, and picks out the lines that say why the suite failed."""

import contextlib
import itertools
import os
import re
import sys
import threading

_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
# How pytest, Ansible and Molecule begin to report a failure.
_REPORT = re.compile(r"^=+ short test summary info|^\W*(fatal|failed): \[|Idempotence test failed")
# Molecule cleans up after the playbook that failed, which may fail too.
_FAILED_PLAYBOOK = re.compile(r"\W*Return code: [1-9]")
_LINES = 16


@contextlib.contextmanager
def recording():
    """Give a file descriptor for a command's output, and the buffer that keeps it as it is printed."""
    reading, writing = os.pipe()
    kept = bytearray()

    def copy():
        with open(reading, "rb") as output:
            while chunk := output.read1():
                kept.extend(chunk)
                sys.stdout.buffer.write(chunk)
                sys.stdout.flush()

    reader = threading.Thread(target=copy, daemon=True)
    reader.start()
    try:
        yield writing, kept
    finally:
        os.close(writing)
        # A process that a test left behind may keep the pipe open.
        reader.join(5)


def cause(output):
    """The last report of a failure, since a scenario may expect earlier ones. Without any, the last lines."""
    lines = [line.rstrip() for line in _COLOURS.sub("", output).splitlines() if line.strip(" │")]
    lines = list(itertools.takewhile(lambda line: not _FAILED_PLAYBOOK.match(line), lines))
    reports = [number for number, line in enumerate(lines) if _REPORT.search(line)]
    return lines[reports[-1] :][:_LINES] if reports else lines[-_LINES:]
