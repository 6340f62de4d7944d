"""Naming where a tool's calls end up, without repeating a path or a command that may hold a secret."""

import hashlib
import json
from urllib.parse import urlsplit


def short_hash(*parts: object) -> str:
    """It goes into tools' names and targets, so how it is computed is part of the stored format."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def host_of(url: str) -> str:
    """With its port, and without any login."""
    return urlsplit(url).netloc.rpartition("@")[2]
