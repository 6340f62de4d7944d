"""A certificate for 127.0.0.1 that signs itself."""

import os
import ssl
import subprocess
from pathlib import Path

from sayso_testing.programs import require

NOBODY = Path(__file__).with_name("nobody.crt")
"""What SSL_CERT_FILE names during tests."""
OUTSIDE_ENVIRON = dict(os.environ)
"""From before that, for installers, which do leave the machine."""


def self_signed(folder):
    """A file with the certificate and its key, and a server's context that presents it."""
    path = folder / "server.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
    command = [require("openssl"), *request.split(), "subjectAltName=IP:127.0.0.1", "-keyout", "-"]
    path.write_bytes(subprocess.run(command, check=True, capture_output=True).stdout)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return path, context
