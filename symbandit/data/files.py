"""Reading and writing users' files, and text that is safe to write."""

import math
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unicodedata import category

from symbandit.errors import InputError

MAX_BYTES = 2**31
NOT_UTF8 = 'is not UTF-8 text. Save it again as UTF-8 ("CSV UTF-8" in a spreadsheet).'
_LOCK_SECONDS = 60


def read_text(path: str | os.PathLike[str]) -> str:
    """The text of a UTF-8 file, with or without a byte-order mark."""
    try:
        if Path(path).stat().st_size > MAX_BYTES:
            raise InputError(
                f"{path} is larger than the limit of 2 GB. Give totals by arm instead."
            )
        return Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} {NOT_UTF8}") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None


def printable(text: object) -> str:
    """Text without the control characters that a terminal would obey."""
    return "".join(
        c if c.isprintable() or c == "\n" or category(c) == "Zs" else " " for c in str(text)
    )


def strict_json(value: Any) -> Any:
    """The value with None for NaN, and text for infinity and for all else that JSON lacks."""
    if isinstance(value, dict):
        return {str(key): strict_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict_json(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if isinstance(value, str | int | float | None) else str(value)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A draft to write to, which then takes the file's place in one step.

    A crash or an error leaves the old file whole, and a program that has it open is no hindrance.
    """
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp{Path(path).suffix}")
    with _writing(path):
        draft.touch(exist_ok=False)
        try:
            if target.exists():
                shutil.copymode(target, draft)
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def locked(path: str | os.PathLike[str]) -> Iterator[None]:
    """Keep out other processes that ask for the same file."""
    from filelock import FileLock

    target = Path(path).resolve()
    with _writing(path):
        target.parent.stat()  # the lock would create a missing folder
        with FileLock(target.with_name(f".{target.name}.lock"), timeout=_LOCK_SECONDS):
            yield


@contextmanager
def _writing(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"{path} cannot be written: {cause}. Check the path.") from None
