import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.small_league import morning, trained_home

__all__ = ["morning", "trained_home"]


class Webhook(HTTPServer):
    """A loopback server that records Apprise's JSON notifications, and answers 503 while `is_down`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), WebhookHandler)
        self.url = f"json://127.0.0.1:{self.server_port}/s3cr3t-t0ken"
        self.messages = []
        self.is_down = False
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    @property
    def titles(self):
        return [message["title"].removeprefix("Salad: ") for message in self.messages]


class WebhookHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self.server.is_down:
            self.server.messages.append(message)
        self.send_response(503 if self.server.is_down else 200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def webhooks(monkeypatch):
    """Two webhooks, both in `SALAD_NOTIFY_URLS`."""
    servers = [Webhook(), Webhook()]
    monkeypatch.setenv("SALAD_NOTIFY_URLS", " ".join(server.url for server in servers))
    monkeypatch.setattr("apprise.plugins.base.NotifyBase.throttle", lambda *_, **__: None)
    yield servers
    for server in servers:
        server.shutdown()
        server.server_close()
