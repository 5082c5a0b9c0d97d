"""A small process that cleans up after its parent, however the parent ends.

It reads orders from a pipe, each ended by a zero byte: `ID group PID` and `ID path PATH` add a
chore, and `ID` alone withdraws it. When the pipe closes, it does the chores that are left.
It runs as a script and imports nothing of the package, so that it starts in milliseconds.
"""

import os
import signal
import time


def _read_chores() -> list[list[bytes]]:
    chores: dict[bytes, list[bytes]] = {}
    unfinished = b""
    while chunk := os.read(0, 1 << 16):
        *orders, unfinished = (unfinished + chunk).split(b"\0")
        for order in orders:
            name, *chore = order.split(b" ", 2)
            if chore:
                chores[name] = chore
            else:
                chores.pop(name, None)
    return list(chores.values())


def _remove(path: bytes) -> None:
    if not os.path.isdir(path):
        os.unlink(path)
        return
    import shutil

    # Processes that are dying with the parent may still be writing there.
    for _ in range(20):
        shutil.rmtree(path, ignore_errors=True)
        if not os.path.exists(path):
            return
        time.sleep(0.05)


def main() -> None:
    # A batch system signals every process of a job, and this one must be the last to go.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    # Groups sort before paths, so writers are stopped before their files are removed.
    for kind, target in sorted(_read_chores()):
        try:
            if kind == b"group":
                os.killpg(int(target), signal.SIGKILL)
            else:
                _remove(target)
        except OSError:
            continue


if __name__ == "__main__":
    main()
