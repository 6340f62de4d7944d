"""Debian's Alertmanager on loopback. Its package is unpacked into build/, so no service is installed."""

import json
import os
import subprocess
from pathlib import Path

import httpx2

from sayso_testing.installing import BUILD, installed
from sayso_testing.programs import find, free_port, unavailable
from sayso_testing.services import Service

PACKAGE = "prometheus-alertmanager"
TEMPLATES = Path("/usr/share/prometheus/alertmanager")


class Alertmanager(Service):
    """It sends each alert to this webhook at once, and again every second."""

    def __init__(self, webhook, secret):
        self._root = _unpacked()
        _place_templates(self._root)
        super().__init__()
        self._address = f"127.0.0.1:{free_port()}"
        timing = {"group_wait": "0s", "group_interval": "1s", "repeat_interval": "1s"}
        hook = {"url": webhook, "http_config": {"authorization": {"credentials": secret}}}
        settings = {
            "route": {"receiver": "sayso", "group_by": ["instance"], **timing},
            "receivers": [{"name": "sayso", "webhook_configs": [hook]}],
        }
        (self.folder / "settings.yml").write_text(json.dumps(settings))

    def start(self):
        options = ["--config.file=settings.yml", "--storage.path=data", "--cluster.listen-address="]
        self._spawn(
            [self._root / "usr/bin" / PACKAGE, *options, f"--web.listen-address={self._address}"], env={}
        )

    def alert(self, **labels):
        httpx2.post(f"http://{self._address}/api/v2/alerts", json=[{"labels": labels}]).raise_for_status()

    def _answers(self):
        try:
            return httpx2.get(f"http://{self._address}/-/ready").is_success
        except httpx2.TransportError:
            return False


def _unpacked():
    def install(folder):
        find("apt-get") or unavailable("Alertmanager cannot be installed: apt-get is missing")
        return [["sh", "-c", f'cd "$0" && apt-get download {PACKAGE} && dpkg-deb -x *.deb .', folder]]

    return installed(BUILD / "outside" / "alertmanager", install)


def _place_templates(root):
    """Debian's build reads its two templates from one fixed folder, and does not start without them."""
    if not (TEMPLATES / "default.tmpl").exists():
        as_root = ["sudo", "-n"] if os.geteuid() else []
        files = (root / TEMPLATES.relative_to("/")).glob("*.tmpl")
        if subprocess.run([*as_root, "install", "-D", "-m", "644", "-t", TEMPLATES, *files]).returncode:
            unavailable(f"Alertmanager's templates could not be copied to {TEMPLATES}")
