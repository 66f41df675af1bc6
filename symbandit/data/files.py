"""Reading and writing users' files."""

import os
import shutil
import uuid
from pathlib import Path

from symbandit.errors import InputError

MAX_BYTES = 2**31


def read_text(path: str | os.PathLike[str]) -> str:
    """The text of a UTF-8 file, with or without a byte-order mark."""
    try:
        if Path(path).stat().st_size > MAX_BYTES:
            raise InputError(
                f"{path} is larger than the limit of 2 GB. Give totals by arm instead."
            )
        return Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(
            f'{path} is not UTF-8 text. Save it again as UTF-8 ("CSV UTF-8" in a spreadsheet).'
        ) from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Replace a file in one step, so that a crash leaves the old text or the new, whole."""
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("x", encoding="utf-8", newline="") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}. Check the path.") from None
    finally:
        draft.unlink(missing_ok=True)
