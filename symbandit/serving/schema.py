"""The tables of an experiment. Times are whole microseconds since 1970, in UTC.

Without segments, the segment is "". A change to a table needs a new `VERSION` and a migration.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Integer,
    MetaData,
    Table,
    Text,
)

VERSION = 1
SECOND = 1_000_000
TABLES = MetaData()

EXPERIMENT = Table(
    "symbandit_experiment",
    TABLES,
    Column("version", Integer, primary_key=True, autoincrement=False),
    Column("salt", Text, nullable=False),
    Column("complete", Boolean, nullable=False),
    Column("problem", Text, nullable=False),
    Column("publication", Integer, nullable=False),
)
"""One row. `problem` is JSON, and `publication` the number of the shares that are in force."""

SHARES = Table(
    "symbandit_shares",
    TABLES,
    Column("publication", Integer, primary_key=True, autoincrement=False),
    Column("segment", Text, primary_key=True),
    Column("high", BigInteger, primary_key=True, autoincrement=False),
    Column("arm", Text, nullable=False),
    Column("share", Double, nullable=False),
    Column("time", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)
"""A unit gets the first arm of its segment whose `high` is above the unit's hash."""

ASSIGNMENTS = Table(
    "symbandit_assignments",
    TABLES,
    Column("unit", Text, primary_key=True),
    Column("segment", Text, nullable=False),
    Column("arm", Text, nullable=False),
    Column("propensity", Double, nullable=False),
    Column("time", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

REWARDS = Table(
    "symbandit_rewards",
    TABLES,
    Column("id", Text, primary_key=True),
    Column("unit", Text, ForeignKey(ASSIGNMENTS.c.unit), nullable=False, index=True),
    Column("reward", Double, nullable=False),
    Column("time", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)
