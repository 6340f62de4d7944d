"""Real Redis and PostgreSQL servers, each on a private socket in a folder of its own."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import threading
import uuid
from pathlib import Path

import psycopg
import redis
from psycopg.conninfo import conninfo_to_dict

from sayso.store.database import Database
from sayso_testing.databases import create_tables
from sayso_testing.programs import find, free_port, require
from sayso_testing.tls import self_signed
from sayso_testing.waiting import until


class Service:
    """Can be stopped and started again at the same address."""

    def __init__(self):
        self.folder = _new_folder()
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def _unprivileged(self):
        """Options for Popen, since PostgreSQL and PgBouncer refuse to run as root."""
        if os.geteuid() != 0:
            return {}
        shutil.chown(self.folder, "nobody")
        return {"user": "nobody"}

    def _spawn(self, command, **options):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(command, cwd=self.folder, **quiet, **options)
        until(self._answers, f"{command[0]} to answer")


class RedisServer(Service):
    """It saves nothing, so a restart empties it."""

    @property
    def url(self):
        return f"unix://{self.folder}/redis.sock"

    def start(self, *more):
        program = find("valkey-server") or require("redis-server")
        self._spawn(
            [program, "--port", "0", "--unixsocket", f"{self.folder}/redis.sock", "--save", "", *more]
        )

    def renew(self):
        """As good as a new server, and quicker: empty, and at an address that no earlier client knows."""
        old, self.folder = self.folder, _new_folder()
        if self.process.poll() is None:
            (old / "redis.sock").rename(self.folder / "redis.sock")
            with redis.Redis.from_url(self.url) as client:
                client.client_kill_filter(skipme=True)
                client.flushall()
        else:
            self.start()
        shutil.rmtree(old, ignore_errors=True)

    def _answers(self):
        try:
            with redis.Redis.from_url(self.url) as client:
                return client.ping()
        except redis.RedisError:
            return False


class TlsRedisServer(RedisServer):
    """As on Heroku: it also listens for TLS, with a certificate that signs itself."""

    def start(self):
        port, (self.certificate, _) = free_port(), self_signed(self.folder)
        self.tls_url = f"rediss://127.0.0.1:{port}"
        files = "--tls-cert-file server.pem --tls-key-file server.pem --tls-auth-clients no"
        super().start("--bind", "127.0.0.1", "--tls-port", str(port), *files.split())


class PgBouncer(Service):
    """In transaction mode, as on Supabase. It takes its two server connections in turn."""

    def __init__(self, postgres):
        super().__init__()
        self._postgres = postgres

    def url(self, direct_url):
        return direct_url.replace(str(self._postgres.folder), str(self.folder))

    def start(self):
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host={self._postgres.folder} user=sayso\n"
            f"[pgbouncer]\nunix_socket_dir = {self.folder}\nlisten_port = 5432\nauth_type = any\n"
            "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
        )
        program = shutil.which("pgbouncer", path="/usr/sbin") or require("pgbouncer")
        self._spawn([program, "pgbouncer.ini"], **self._unprivileged())

    def _answers(self):
        return _accepts(self.url(self._postgres.url("postgres")))


class PostgresServer(Service):
    def __init__(self, *, durable=False):
        """Unless `durable`, it skips fsync, which matters only if the machine itself crashes."""
        self._programs = Path(require("initdb")).resolve().parent
        super().__init__()
        self._fsync = "on" if durable else "off"
        self._as = self._unprivileged()
        self._template, self._making_template = None, threading.Lock()
        options = "-D data -U sayso -A trust -E UTF8 --no-sync --no-locale"
        initdb = [self._programs / "initdb", *options.split()]
        subprocess.run(initdb, cwd=self.folder, check=True, capture_output=True, **self._as)

    def url(self, name):
        return f"postgresql://sayso@/{name}?host={self.folder}"

    def create_database(self, template="template1", encoding="UTF8"):
        """The URL of a new database."""
        name = f"sayso_{uuid.uuid4().hex}"
        self._execute(f"CREATE DATABASE {name} TEMPLATE {template} ENCODING {encoding}")
        return self.url(name)

    @contextlib.contextmanager
    def temporary_database(self, *, empty=False):
        """With Sayso's tables, unless `empty`.

        Dropped at once: its hundreds of files are slow to delete after they have reached the disk.
        """
        url = self.create_database() if empty else self.create_database(self._migrated_template())
        try:
            yield url
        finally:
            self._execute(f"DROP DATABASE {conninfo_to_dict(url)['dbname']} WITH (FORCE)")

    def _migrated_template(self):
        with self._making_template:
            if not self._template:
                url = self.create_database()
                with contextlib.closing(Database(url.replace("postgresql:", "postgresql+psycopg:"))) as db:
                    create_tables(db)
                self._template = conninfo_to_dict(url)["dbname"]
            return self._template

    def start(self):
        settings = ["listen_addresses=", f"fsync={self._fsync}", "max_connections=300"]
        options = [part for setting in settings for part in ("-c", setting)]
        self._spawn([self._programs / "postgres", "-D", "data", "-k", self.folder, *options], **self._as)

    def stop(self):
        self.process.send_signal(signal.SIGINT)  # A fast shutdown, which cuts every connection.
        self.process.wait()

    def _execute(self, statement):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def _answers(self):
        return _accepts(self.url("postgres"))


def _new_folder():
    return Path(tempfile.mkdtemp(prefix="sayso-", dir="/tmp"))


def _accepts(url):
    try:
        psycopg.connect(url).close()
    except psycopg.OperationalError:
        return False
    return True
