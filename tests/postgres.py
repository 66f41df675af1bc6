"""A PostgreSQL server of the tests' own, in a temporary folder."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg

PASSWORD = "s3cret-word"


def programs():
    """The folder of the server's programs, or None."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    return found and Path(found).resolve().parent


def pgbouncer():
    """The path of the pooler, or None."""
    return shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class Server:
    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp())
        self._user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self._folder, self._user)
        self._port = free_port()
        self._run("initdb", "-NU", "shop", "-A", "scram-sha-256", "--pwfile=password", "-EUTF8")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def _run(self, program, *arguments):
        command = [programs() / program, "-D", "data", *arguments]
        subprocess.run(
            command, cwd=self._folder, user=self._user, check=True, stdout=subprocess.DEVNULL
        )

    def start(self):
        options = f"-h 127.0.0.1 -p {self._port} -k {self._folder}"
        self._run("pg_ctl", "start", "-w", "-l", "log", "-o", options)

    def stop(self):
        """As in a crash."""
        self._run("pg_ctl", "stop", "-w", "-m", "immediate")

    def database(self, options=""):
        """The URL of a new one."""
        base, name = f"postgresql://shop:{PASSWORD}@127.0.0.1:{self._port}/", f"t{uuid.uuid4().hex}"
        with psycopg.connect(base + "postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return base + name

    @contextlib.contextmanager
    def pooled(self, url):
        """The URL of the same database behind PgBouncer, which has two sessions for all clients."""
        port = free_port()
        (self._folder / "users").write_text(f'"shop" "{PASSWORD}"')
        (self._folder / "pool.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self._port}\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\n"
            "pool_mode = transaction\ndefault_pool_size = 2\n"
        )
        command = [pgbouncer(), "-q", "pool.ini"]
        with subprocess.Popen(command, cwd=self._folder, user=self._user) as pooler:
            try:
                while pooler.poll() is None:
                    with (
                        contextlib.suppress(OSError),
                        socket.create_connection(("127.0.0.1", port)),
                    ):
                        break
                yield url.replace(f":{self._port}/", f":{port}/")
            finally:
                pooler.kill()
