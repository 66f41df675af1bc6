"""An experiment that lives in a database."""

import hashlib
import json
import secrets
import uuid
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import sqlalchemy as sa

from symbandit.data.cells import FLOOR, Cells
from symbandit.data.names import Arm
from symbandit.errors import DatabaseError, InputError, whole_number
from symbandit.problem.families.catalogue import family_named
from symbandit.problem.model_file import from_dict
from symbandit.problem.problem import Problem, checked
from symbandit.progress import working
from symbandit.serving import events, shares
from symbandit.serving.database import Database
from symbandit.serving.events import Events, Offer
from symbandit.serving.results import View
from symbandit.serving.schema import EXPERIMENT, SHARES, TABLES, VERSION

if TYPE_CHECKING:
    from symbandit.policies.user_policy import PolicyLike


class Experiment:
    """An experiment that any number of processes and threads serve from one database.

    Open it in each worker, before or after a fork. `create` starts one. Whatever a method has
    returned from is committed; a database that cannot be reached raises `DatabaseError`.

    Args:
        url: A SQLAlchemy URL of SQLite or PostgreSQL.

    Examples:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     url = f"sqlite:///{folder}/prices.db"
        ...     experiment = sb.Experiment.create(url, sb.load("logistic"), complete=True)
        ...     offer = experiment.assign("visitor-17")
        ...     experiment.record("visitor-17", 1), sb.Experiment(url).assign("visitor-17") == offer
        (True, True)
    """

    def __init__(self, url: str | sa.URL) -> None:
        self._database = Database(url)
        self._events = Events(self._database)
        with self._database.connection() as connection:
            if not sa.inspect(connection).has_table(EXPERIMENT.name):
                raise DatabaseError(
                    f"The database {self._database.name} holds no experiment. Check the URL, or "
                    "start one with Experiment.create or symbandit start."
                )
        self._read()
        self.close()  # a server may now fork, whether or not it tells Python

    @classmethod
    def create(
        cls, url: str | sa.URL, problem: Problem, *, complete: bool = False, seed: int | None = None
    ) -> "Experiment":
        """Start an experiment, with even shares. A database holds one.

        Args:
            url: A SQLAlchemy URL. A SQLite file is made; a PostgreSQL database must exist.
            problem: The problem. It needs a `window`, after which a unit with no record has a
                reward of 0.
            complete: In place of a window: every unit will get a record.
            seed: Fixes which unit gets which arm, for a test. By default that is new each time.

        Returns:
            The experiment.
        """
        stated, cells = _stored(problem, bool(complete)), problem.cells
        salt = secrets.token_hex() if seed is None else str(whole_number("seed", seed, 0))
        database = Database(url, is_new=True)
        if database.is_sqlite:  # so that a long read holds up no writer
            database.rows(sa.text("PRAGMA journal_mode = WAL"))
        with database.transaction() as connection:
            if sa.inspect(connection).has_table(EXPERIMENT.name):
                raise InputError(
                    f"{database.name} already holds an experiment, which is left as it is. "
                    "Open or revise that one, or name another database."
                )
            TABLES.create_all(connection, checkfirst=False)
            row = {"version": VERSION, "salt": salt, "complete": bool(complete), "publication": 0}
            connection.execute(EXPERIMENT.insert(), row | {"problem": stated})
            even = shares.carried(cells, np.full(_shape(cells), np.nan))
            connection.execute(SHARES.insert(), shares.as_rows(cells, even, 0, events.moment(None)))
        database.close()
        return cls(url)

    def _read(self) -> Any:
        """The experiment's row. A worker keeps what it needs of it, and builds no problem."""
        rows = self._database.rows
        if (version := rows(sa.select(sa.func.max(EXPERIMENT.c.version)))[0][0]) != VERSION:
            raise DatabaseError(
                f"{self._database.name} has version {version} of the tables, and this symbandit "
                f"reads version {VERSION}. Upgrade symbandit if the database is newer."
            )
        (row,) = rows(sa.select(EXPERIMENT))
        stated = json.loads(row.problem)
        self._salt = hashlib.sha256(row.salt.encode()).digest()
        self._family = family_named(stated["family"], power=stated.get("power"))
        self._segments = Cells(("",), tuple(stated.get("pairs", {}).get("segments", ())))
        return row

    @property
    def problem(self) -> Problem:
        """The problem as it now stands in the database."""
        return _problem(self._read().problem)

    def assign(self, unit: Any, *, segment: Arm | None = None, time: Any = None) -> Offer:
        """The unit's arm. It is drawn from the published shares, and is the same ever after.

        Args:
            unit: A visitor, a customer or a patient: text, a whole number or a UUID.
            segment: Its segment, if the problem has segments. A unit keeps its first.
            time: When this happens; by default now.

        Returns:
            An `Offer`, with the `arm`, its `propensity` and the `segment`.
        """
        name, when = events.name_of("unit", unit), events.moment(time)

        def offer() -> Offer:
            known = self._segments
            segment_name = (known.segments or ("",))[known.start(segment)]
            assigned = self._events.assign(
                name, segment_name, shares.hashed(self._salt, name), when
            )
            if assigned is None:
                raise InputError(
                    f'The segment "{segment_name}" has no published shares. Run an update.'
                )
            return assigned

        try:
            return offer()
        except DatabaseError:
            raise
        except InputError:
            self._read()  # a revision may have changed the segments
            return offer()

    def record(self, unit: Any, reward: float, *, id: Any = None, time: Any = None) -> bool:
        """Add a reward to a unit's. For Bernoulli rewards, any 1 makes the unit's reward 1.

        Args:
            unit: A unit that has been assigned.
            reward: What it earned. A record from before the assignment or after the window is
                kept, but not counted.
            id: A name of the event, such as the order's number. Sent again, it counts once.
            time: When this happens; by default now.

        Returns:
            False if the id had been recorded already.
        """
        name = uuid.uuid4().hex if id is None else events.name_of("id", id)
        unit, reward = events.name_of("unit", unit), events.reward_of(self._family, reward)
        return self._events.record(unit, reward, name, events.moment(time))

    @working("Updating")
    def update(
        self,
        policy: "PolicyLike | None" = None,
        *,
        min_share: Mapping[Any, float] | None = None,
        floor: float = FLOOR,
        seed: int = 0,
        now: Any = None,
    ) -> dict[str, float]:
        """Refit on all the results, and publish new shares. Workers use them at once.

        Args:
            policy: A policy or its short form. The default is "ids".
            min_share: Arms mapped to the share of the traffic that is set aside for them.
            floor: Each arm gets at least an even part of this share of the traffic. So an arm can
                recover, drift can be seen, and the log can be replayed.
            seed: Fixes the policy's randomness.
            now: The present, if it is not the clock's.

        Returns:
            The shares, by arm; with segments, by names like "9.99 (US)".
        """
        from symbandit.serving.refit import refitted  # a worker must not import JAX

        stated = self._read().problem
        view = self._view(_problem(stated), now)
        new_shares = refitted(view.problem, view.totals(), policy, min_share, floor, seed)
        self._publish(stated, stated, new_shares, view.now)
        return view.problem.by_name(new_shares.ravel().tolist())

    def revise(self, problem: Problem) -> None:
        """Go on with a changed problem. A new arm gets an even share at once, a retired one none.

        Args:
            problem: It may have other formulas, priors or retired arms, and new arms or segments.
        """
        row = self._read()
        stated, old, cells = _stored(problem, row.complete), _problem(row.problem), problem.cells
        if problem.noise.family != old.noise.family:
            raise InputError("Rewards were checked against the old family. Start a new experiment.")
        try:
            pairs = [
                cells.index(a, s) for s in old.cells.segments or [None] for a in old.cells.arms
            ]
        except InputError as error:
            raise InputError(
                f"The new problem has no place for some of the data: {error} Keep every arm and "
                "segment; to end an arm, list it as retired."
            ) from None
        if len({*pairs}) < len(pairs):
            raise InputError("Two arms match one arm of the new problem. Keep their names.")
        old_shares = np.full(len(problem.names), np.nan)
        old_shares[np.array(pairs)[np.resize(old.cells.active, len(pairs))]] = 0  # 0 has no row
        in_force = sa.select(SHARES).where(SHARES.c.publication == row.publication)
        for published in self._database.rows(in_force):
            old_shares[cells.index(published.arm, published.segment or None)] = published.share
        new_shares = shares.carried(cells, old_shares.reshape(_shape(cells)))
        self._publish(row.problem, stated, new_shares, events.moment(None))

    def _publish(self, old: str, new: str, new_shares: np.ndarray, when: int) -> None:
        stored, cells = EXPERIMENT.c, _problem(new).cells
        change = EXPERIMENT.update().where(stored.problem == old).returning(stored.publication)
        with self._database.transaction() as connection:
            number = connection.scalar(
                change.values(problem=new, publication=stored.publication + 1)
            )
            if number is None:
                raise InputError(
                    "The problem was revised meanwhile, so nothing changed. Try again."
                )
            connection.execute(SHARES.insert(), shares.as_rows(cells, new_shares, number, when))

    def _view(self, problem: Problem, now: Any) -> View:
        return View(self._database, problem, events.moment(now, "now"), now is not None)

    def log(self, now: Any = None) -> pd.DataFrame:
        """A row for each unit, as `read_log` gives: `arm`, `id`, `reward`, `propensity` and `time`.

        Args:
            now: A time in the past, to see the experiment as it then stood.
        """
        return self._view(self.problem, now).log()

    def totals(self, now: Any = None) -> pd.DataFrame:
        """The log summed up by period in the database. It serves as data for all but `replay`.

        Args:
            now: A time in the past, to see the experiment as it then stood.
        """
        return self._view(self.problem, now).totals()

    def shares(self) -> pd.DataFrame:
        """Every published share: its `publication`, `time`, `segment`, `arm` and `share`."""
        names = ["publication", "time", "segment", "arm", "share"]
        rows = self._database.rows(sa.select(*SHARES.c[tuple(names)]).order_by(*SHARES.primary_key))
        frame = pd.DataFrame(rows, columns=names)
        return frame.assign(time=pd.to_datetime(frame["time"], unit="us"))

    def close(self) -> None:
        """Close this process's idle connections. The next call opens one again."""
        self._database.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return Experiment, (self._database.url.render_as_string(hide_password=False),)

    def __repr__(self) -> str:
        return f"Experiment({self._database.name!r})"


def _shape(cells: Cells) -> tuple[int, int]:
    return len(cells.segments) or 1, len(cells.arms)


def _stored(problem: Problem, is_complete: bool) -> str:
    """The problem as JSON, if it can be served."""
    if checked(problem).rules:
        raise InputError("A problem with rules needs cohorts, and shares form none. Use an Agent.")
    if not (problem.window or is_complete):
        raise InputError(
            "Without a window, a unit with no record could be a 0 or still to come. State one in "
            'the model, such as window = "7d"; or, if every unit gets a record, start the '
            "experiment with complete=True or --complete."
        )
    if problem.own_priors:
        raise InputError('A prior of your own cannot be stored. Write it as text: "Normal(0, 1)".')
    return json.dumps(problem.to_dict())


@lru_cache(maxsize=8)
def _problem(stated: str) -> Problem:
    return from_dict(json.loads(stated))
