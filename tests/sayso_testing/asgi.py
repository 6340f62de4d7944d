"""Serving an ASGI app on loopback, from a thread of the test's own process."""

import contextlib
import socket
import threading

import uvicorn

from sayso_testing.waiting import until


@contextlib.contextmanager
def serving(make_app):
    """Yields the address, which `make_app` is given too."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        server = uvicorn.Server(uvicorn.Config(make_app(url), log_config=None, timeout_graceful_shutdown=1))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            until(lambda: server.started, "the server to start")
            yield url
        finally:
            server.should_exit = True
            thread.join()
