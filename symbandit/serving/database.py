"""Connections to SQLite or PostgreSQL that survive a fork, and errors that show no password."""

import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from symbandit.errors import DatabaseError, InputError

_EXAMPLES = '"sqlite:///prices.db" or "postgresql://user@host/prices"'
_WAIT, _CONNECT = 60, 10
"""The seconds to wait for SQLite's lock; and for a server, or for a lock of its own."""
_OLDEST_SQLITE = 3, 35
_SETTINGS = (
    "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL extra_float_digits = 3; "
    "SET LOCAL lock_timeout = '{}s'; "
)
_LOCKED, _UNTRANSLATABLE = "55P03", "22P05"


def _execute_with_settings(cursor: Any, statement: str, values: Any, _: object) -> bool:
    """Send PostgreSQL a statement with the settings that it relies on, as one transaction.

    A pooler such as PgBouncer gives each transaction another session. So neither a setting of the
    session nor a prepared statement would last, and either would reach other programs.
    """
    cursor.execute(_SETTINGS.format(_CONNECT) + statement, values)
    while cursor.nextset():
        pass
    return True


class _Forks:
    """No connection may be open at a fork. A child would share a server's socket, or believe that
    it holds SQLite's locks. So a fork waits for the work in hand, and then closes them all."""

    def __init__(self) -> None:
        self.engines: weakref.WeakSet[sa.Engine] = weakref.WeakSet()
        self._renew()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._close, after_in_parent=self._resume, after_in_child=self._renew
            )

    def _renew(self) -> None:
        self._gate, self._idle, self._busy = threading.Lock(), threading.Condition(), 0

    def _close(self) -> None:
        self._gate.acquire()
        with self._idle:
            self._idle.wait_for(lambda: not self._busy)
        for engine in self.engines:
            engine.dispose()

    def _resume(self) -> None:
        self._gate.release()

    def __enter__(self) -> None:
        with self._gate, self._idle:
            self._busy += 1

    def __exit__(self, *_: object) -> None:
        with self._idle:
            self._busy -= 1
            self._idle.notify()


_FORKS = _Forks()


def _url(given: Any) -> sa.URL:
    """The checked URL. No message repeats it: a malformed one may have a password anywhere."""
    try:
        url = sa.make_url(given)
    except (sa.exc.ArgumentError, ValueError):
        raise InputError(f"That is no database URL. Write one such as {_EXAMPLES}.") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() not in ("sqlite", "postgresql"):
        raise InputError(f"An experiment needs SQLite or PostgreSQL, such as {_EXAMPLES}.")
    if url.get_backend_name() == "sqlite":
        if url.host or url.database in (None, "", ":memory:"):
            raise InputError(
                'Workers share a file. Name one after three slashes: "sqlite:///a.db".'
            )
        return url.set(database=str(Path(str(url.database)).absolute()))
    if isinstance(given, str) and given.count("@") > (url.username is not None):
        raise InputError("The URL has an @ too many. In a user or a password, write it as %40.")
    return url


class Database:
    """Each statement commits on its own, unless it is within `transaction`.

    Attributes:
        name: The URL without its password and options.
        insert: Makes an INSERT that knows ON CONFLICT.
    """

    def __init__(self, given: Any, *, is_new: bool = False) -> None:
        self.url = url = _url(given)
        self.name = url.set(query={}).render_as_string(hide_password=True)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.insert: Any = sqlite.insert if self.is_sqlite else postgresql.insert
        if self.is_sqlite and not is_new and not Path(str(url.database)).is_file():
            raise DatabaseError(
                f"There is no database at {self.name}. Check the path, or start the experiment."
            )
        options = self._sqlite_options() if self.is_sqlite else self._postgresql_options()
        self._engine = sa.create_engine(
            url,
            isolation_level="AUTOCOMMIT",
            connect_args={key: x for key, x in options.items() if key not in url.query},
            pool_reset_on_return=None,
            max_overflow=-1 if self.is_sqlite else 10,
        )
        if not self.is_sqlite:
            sa.event.listen(self._engine, "do_execute", _execute_with_settings)
        _FORKS.engines.add(self._engine)
        weakref.finalize(self, self._engine.dispose)

    def _sqlite_options(self) -> dict[str, Any]:
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise DatabaseError(
                f"This Python has SQLite {'.'.join(map(str, sqlite3.sqlite_version_info))}, and an "
                "experiment needs 3.35 or newer. Upgrade Python or its SQLite, or use PostgreSQL."
            )
        return {"timeout": _WAIT}

    def _postgresql_options(self) -> dict[str, Any]:
        try:
            from psycopg import ClientCursor
        except ImportError:
            raise InputError(
                f'The driver of {self.name} is missing. For PostgreSQL: pip install ".[postgres]" '
                "in symbandit's folder."
            ) from None
        return {
            "connect_timeout": _CONNECT,
            "client_encoding": "utf8",
            "cursor_factory": ClientCursor,  # it can send several statements at once
            "prepare_threshold": None,
        }

    def close(self) -> None:
        """Close the idle connections. The next statement opens one again."""
        self._engine.dispose()

    @contextmanager
    def connection(self) -> Iterator[sa.Connection]:
        """A connection from the pool. Its failures are raised as errors that show no password."""
        try:
            with _FORKS, self._engine.connect() as connection:
                yield connection
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            raise self._failure(error) from None

    def rows(self, statement: sa.Executable, values: dict[str, Any] | None = None) -> list[Any]:
        """The rows of a statement. It must be safe to repeat, as happens if the connection died."""
        with self.connection() as connection:
            try:
                return [*connection.execute(statement, values)]
            except sa.exc.DBAPIError as error:
                if not error.connection_invalidated:
                    raise
        with self.connection() as connection:
            return [*connection.execute(statement, values)]

    def live_connection(self) -> AbstractContextManager[sa.Connection]:
        """A connection that has just answered, for work that cannot simply be repeated."""
        self.rows(sa.select(1))
        return self.connection()

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        """A connection whose statements all take effect or none, even those that create tables."""
        with self.live_connection() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.is_sqlite else "BEGIN")
            try:
                yield connection
                connection.exec_driver_sql("COMMIT")
            except BaseException:
                connection.invalidate()  # closing it rolls back, even if the server has gone
                raise

    def _failure(self, error: Exception) -> InputError:
        original = getattr(error, "orig", error)
        cause = str(original).partition("\n")[0].rstrip(".")
        state = getattr(original, "sqlstate", "")
        if state == _UNTRANSLATABLE:
            return InputError(
                f"The encoding of {self.name} cannot hold a name, so nothing was written: {cause}. "
                "Use a database that was created with ENCODING 'UTF8'."
            )
        if state == _LOCKED:
            remedy = f"Another session has held a lock for {_CONNECT} s. Wait for it, or end it"
        elif self.is_sqlite:
            remedy = (
                "Check that the file is an experiment, and that it and its folder can be written"
            )
        else:
            remedy = "Check that the server is running, and that the URL is right"
        return DatabaseError(f"The database {self.name} failed: {cause}. {remedy}; then try again.")
