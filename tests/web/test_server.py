import re
import signal
import socket
import subprocess
import sys
import threading
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest

from salad.utils.text import format_probability
from salad.web.pages.record import RecordPage
from salad.web.server import INTERNAL_ERROR_MESSAGE


@pytest.mark.slow
def test_serve_binds_free_port_and_exits_on_sigint(tmp_path):
    command = [sys.executable, "-m", "salad", "serve", "--port", "0", "--home", str(tmp_path)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", server.stderr.readline())[0]
            with urlopen(url) as response:
                assert b"salad sync" in response.read()
            server.send_signal(signal.SIGINT)
            assert "Traceback" not in server.communicate(timeout=60)[1]
            assert server.returncode == 0
        finally:
            server.kill()


def test_port_in_use_exits_with_error_message(cli):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        outcome = cli("serve", "--port", port)
    assert outcome.status == 1
    assert outcome.err.startswith(f"Error: Port {port} is in use.")


@pytest.mark.parametrize(
    ("options", "expected_text"), [(("--port", 70000), "70000"), (("--config", "quik"), "'quick'")]
)
def test_serve_rejects_invalid_options(cli, options, expected_text):
    outcome = cli("serve", *options)
    assert outcome.status == 1 and expected_text in outcome.err


def test_format_probability_never_rounds_to_0_or_100_percent():
    assert [format_probability(p) for p in (0, 0.0002, 0.25, 0.9998, 1)] == [
        "0%",
        "<0.1%",
        "25.0%",
        ">99.9%",
        "100%",
    ]


def test_slow_render_returns_progress_page_and_failed_render_returns_500(app, tmp_path, monkeypatch):
    release = threading.Event()

    def block_then_raise(_):
        release.wait()
        raise RuntimeError("private detail")

    monkeypatch.setattr(RecordPage, "body", block_then_raise)
    monkeypatch.setattr("salad.web.server.RENDER_TIMEOUT_SECONDS", 0)
    url = f"{app(tmp_path)}?page=record"
    with urlopen(url) as response:
        assert b"<progress>" in response.read()

    monkeypatch.setattr("salad.web.server.RENDER_TIMEOUT_SECONDS", None)
    release.set()
    with pytest.raises(HTTPError) as raised:
        urlopen(url)
    with raised.value as response:
        html = response.read().decode()
    assert response.code == 500 and INTERNAL_ERROR_MESSAGE in html and "private detail" not in html
