"""SuperSonic's SQLite table of steps, which several processes may write at once."""

from __future__ import annotations

import sqlite3
import time
from pathlib import Path

from compiler_opt.core.errors import FormatError

_CREATE = """
CREATE TABLE IF NOT EXISTS STOKE (
  TIME FLOAT PRIMARY KEY NOT NULL, RESULT TEXT NOT NULL, REWARD FLOAT NOT NULL)
"""
# TIME is the key, so a step that would share one, or go back, is put just after the latest.
_INSERT = """
INSERT INTO STOKE (TIME, RESULT, REWARD)
SELECT max(?, coalesce((SELECT max(TIME) FROM STOKE), 0) + 1e-6), ?, ?
"""
_LOCK_SECONDS = 120


class StepLog:
    """Each row is committed as it is added, so a process that is killed loses none."""

    def __init__(self, path: Path) -> None:
        self._path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._database = sqlite3.connect(
                path, _LOCK_SECONDS, isolation_level=None, check_same_thread=False
            )
            # Waiting for the disk would take longer than the step did.
            self._database.execute("PRAGMA synchronous = OFF")
            self._database.execute(_CREATE)
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def add(self, code: str, reward: float) -> None:
        try:
            self._database.execute(_INSERT, (time.time(), code, reward))
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def close(self) -> None:
        self._database.close()

    def _failure(self, error: sqlite3.Error) -> FormatError:
        return FormatError(f"Cannot log steps to {self._path}: {error}. Choose another sql_path.")
