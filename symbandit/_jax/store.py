"""Keeps compiled code in the user's cache folder, so that the next process need not make it again.

JAX's own cache is a global setting, and it saves neither tracing nor lowering.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path

import jax
import jaxlib
import numpy as np
import numpyro
import platformdirs
import scipy
import sympy
from jax.experimental import serialize_executable

import symbandit
from symbandit._jax.backend import device
from symbandit._jax.forms import USERS_CODE, described

MAX_BYTES = 500_000_000


def folder() -> Path | None:
    """Where the code is kept; None if it is not. A folder that others can write to is not used."""
    given = os.environ.get("SYMBANDIT_CACHE")
    # Code that came out of JAX's own cache lacks its kernels when it is written out again.
    if given == "off" or device().platform != "cpu" or jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
        return None
    path = Path(given or platformdirs.user_cache_dir("symbandit")) / "compiled"
    try:
        path.mkdir(0o700, parents=True, exist_ok=True)
        status = path.stat()
    except OSError:
        return None
    is_shared = hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o022)
    return None if is_shared else path


@functools.cache
def _sources() -> list[Path]:
    return sorted(Path(__file__).parents[1].rglob("*.py"))


def _is_as_imported() -> bool:
    """Whether the source files are as this process imported them, with no upgrade since."""
    try:
        return all(path.stat().st_ctime < symbandit._IMPORTED for path in _sources())
    except OSError:
        return False


@functools.cache
def _installation() -> str:
    """All else that compiled code depends on: our source, the libraries and the processor."""
    digest = hashlib.sha256()
    for path in _sources():
        digest.update(path.read_bytes())
    versions = [library.__version__ for library in (jax, jaxlib, np, numpyro, scipy, sympy)]
    features = sys.modules["numpy._core._multiarray_umath"].__cpu_features__
    return repr((digest.hexdigest(), versions, sys.version, sys.platform, features))


@functools.cache
def _link_lapack() -> None:
    """Link LAPACK. JAX does so when it first lowers linear algebra, which loaded code skips."""
    jax.jit(jax.lax.linalg.cholesky).lower(np.eye(2, dtype=np.float32))


def fetched(key: object, make: Callable[[], jax.stages.Compiled]) -> jax.stages.Compiled:
    """The code that `key` stands for: from the folder, or else made now and kept there."""
    if USERS_CODE in (text := described(key)) or not (home := folder()) or not _is_as_imported():
        return make()
    settings = sorted(jax.config.values.items()), os.environ.get("XLA_FLAGS")
    path = home / hashlib.sha256(f"{_installation()}{settings}{text}".encode()).hexdigest()
    # The file may be missing, fail its checksum, or be refused by XLA.
    with contextlib.suppress(OSError, zlib.error, jax.errors.JaxRuntimeError):
        saved, takes, gives = pickle.loads(zlib.decompress(path.read_bytes()))
        path.touch()
        _link_lapack()
        return serialize_executable.deserialize_and_load(
            saved, takes, gives, backend="cpu", execution_devices=[device()]
        )
    code = make()
    # Neither a full disk nor code that JAX cannot write out must stop the work.
    with contextlib.suppress(OSError, ValueError, NotImplementedError):
        data = zlib.compress(pickle.dumps(serialize_executable.serialize(code)), 1)
        if _is_as_imported():
            _write(path, data)
    return code


def _write(path: Path, data: bytes) -> None:
    """Write a file atomically and for its owner alone; then drop the least recently used."""
    handle, draft = tempfile.mkstemp(dir=path.parent)
    try:
        with open(handle, "wb") as file:
            file.write(data)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
    total = 0
    for entry in sorted(os.scandir(path.parent), key=lambda candidate: -candidate.stat().st_mtime):
        total += entry.stat().st_size
        if total > MAX_BYTES:
            os.unlink(entry)
