"""Where the SDK's OAuth client keeps its tokens: encrypted, in the database that every worker shares."""

import asyncio
import base64
import hmac
import sqlite3
import time

import sqlalchemy as sa
from cryptography.fernet import Fernet
from mcp.client.oauth import OAuthUnavailableError, StoreKey

from sayso.config import ConfigError, Settings
from sayso.store.database import Database, DatabaseUnavailable
from sayso.store.tables import OAuthEntry, oauth_entries
from sayso.store.transaction import Transaction

KEY_VARIABLE = "SAYSO_OAUTH_KEY"
_SHORTEST_KEY = 32


class TokenStore:
    """An `OAuthStore`. The SDK builds its lock around a refresh from `compare_and_set`."""

    def __init__(self, settings: Settings, key: str) -> None:
        if len(key) < _SHORTEST_KEY:
            raise ConfigError(f"{KEY_VARIABLE} is too short. Make one with `openssl rand -hex 32`.")
        self._key = key.encode()
        self._cipher = Fernet(base64.urlsafe_b64encode(hmac.digest(self._key, b"encryption", "sha256")))
        self._db = Database(settings.database_url, connections=2)

    async def get(self, key: StoreKey, /) -> str | None:
        try:
            return await asyncio.to_thread(self._get, self._id(key))
        except (DatabaseUnavailable, sa.exc.DBAPIError, sqlite3.Error) as error:
            raise OAuthUnavailableError("its sign-in cannot be read from Sayso's database") from error

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        return await asyncio.to_thread(self._compare_and_set, self._id(key), expected, value, ttl)

    def close(self) -> None:
        self._db.close()

    def _id(self, key: StoreKey) -> str:
        """It depends on the encryption key, so a worker with the wrong one cannot spoil a sign-in."""
        return hmac.new(self._key, str(key).encode(), "sha256").hexdigest()

    def _get(self, id: str) -> str | None:
        with self._db.read() as tx:
            return self._value(tx, id)

    def _compare_and_set(self, id: str, expected: str | None, value: str | None, ttl: int | None) -> bool:
        now = time.time()
        with self._db.write() as tx:
            tx.lock("oauth")
            if self._value(tx, id) != expected:
                return False
            outdated = (oauth_entries.c.id == id) | (oauth_entries.c.expires_at <= now)
            tx.execute(sa.delete(oauth_entries).where(outdated))
            if value is not None:
                encrypted = self._cipher.encrypt(value.encode()).decode()
                tx.insert(OAuthEntry(id=id, encrypted=encrypted, expires_at=ttl and now + ttl))
        return True

    def _value(self, tx: Transaction, id: str) -> str | None:
        entry = tx.find(OAuthEntry, id)
        if not entry or (entry.expires_at and entry.expires_at <= time.time()):
            return None
        return self._cipher.decrypt(entry.encrypted).decode()
