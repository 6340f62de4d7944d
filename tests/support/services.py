"""Real Redis and PostgreSQL servers, each on a private socket in a folder of its own."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg
import redis
from psycopg.conninfo import conninfo_to_dict

from support.programs import find, require
from support.waiting import until


class Service:
    """Can be stopped and started again at the same address."""

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="sayso-", dir="/tmp"))
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _spawn(self, command, **options):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(command, cwd=self.folder, **quiet, **options)
        until(self._answers, f"{command[0]} to answer")


class RedisServer(Service):
    """It saves nothing, so a restart empties it."""

    @property
    def url(self):
        return f"unix://{self.folder}/redis.sock"

    def start(self):
        program = find("valkey-server") or require("redis-server")
        self._spawn([program, "--port", "0", "--unixsocket", f"{self.folder}/redis.sock", "--save", ""])

    def stop(self):
        self.process.kill()
        self.process.wait()

    def _answers(self):
        try:
            with redis.Redis.from_url(self.url) as client:
                return client.ping()
        except redis.RedisError:
            return False


class PostgresServer(Service):
    def __init__(self, *, durable=False):
        """Unless `durable`, it skips fsync, which matters only if the machine itself crashes."""
        self._programs = Path(require("initdb")).resolve().parent
        super().__init__()
        self._fsync = "on" if durable else "off"
        # PostgreSQL refuses to run as root.
        self._as = {"user": "nobody"} if os.geteuid() == 0 else {}
        if self._as:
            shutil.chown(self.folder, "nobody")
        initdb = [
            self._programs / "initdb",
            "-D",
            "data",
            "-U",
            "sayso",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-sync",
        ]
        subprocess.run([*initdb, "--no-locale"], cwd=self.folder, check=True, capture_output=True, **self._as)

    def url(self, name):
        return f"postgresql://sayso@/{name}?host={self.folder}"

    def create_database(self, template="template1", encoding="UTF8"):
        """The URL of a new database."""
        name = f"sayso_{uuid.uuid4().hex}"
        self._execute(f"CREATE DATABASE {name} TEMPLATE {template} ENCODING {encoding}")
        return self.url(name)

    @contextlib.contextmanager
    def temporary_database(self):
        """Dropped at once: its hundreds of files are slow to delete after they have reached the disk."""
        url = self.create_database()
        try:
            yield url
        finally:
            self._execute(f"DROP DATABASE {conninfo_to_dict(url)['dbname']} WITH (FORCE)")

    def start(self):
        settings = ["listen_addresses=", f"fsync={self._fsync}", "max_connections=300"]
        options = [part for setting in settings for part in ("-c", setting)]
        self._spawn([self._programs / "postgres", "-D", "data", "-k", self.folder, *options], **self._as)

    def stop(self):
        self.process.send_signal(2)  # A fast shutdown, which cuts every connection.
        self.process.wait()

    def _execute(self, statement):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def _answers(self):
        try:
            psycopg.connect(self.url("postgres")).close()
        except psycopg.OperationalError:
            return False
        return True
