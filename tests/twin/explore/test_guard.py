"""Whom the real server answers."""

import socket
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from twin.explore import server

SOCKET = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ==",
}
PLACES = [
    ("GET", "", {}, 200),
    ("GET", "static/page.js", {}, 200),
    ("POST", "drop/nothing", {}, 404),
    ("GET", "websocket/", SOCKET, 101),
]


def asked(address, method, path, headers):
    """The response of the server on loopback, whatever the headers say of a host."""
    with closing(HTTPConnection("127.0.0.1", urlsplit(address).port, timeout=60)) as connection:
        connection.request(method, path, headers=headers)
        with connection.getresponse() as response:
            return response


@pytest.mark.parametrize(("method", "place", "headers", "status"), PLACES)
def test_only_the_page_itself_is_answered(address, method, place, headers, status):
    parts = urlsplit(address)
    own, port = parts.path + place, parts.port

    def answer(path, **more):
        return asked(address, method, path, headers | more).status

    assert answer(own, Origin=f"http://{parts.netloc}") == status
    assert answer(own, Host=f"localhost:{port}", Origin=f"http://localhost:{port}") == status
    for path in ("/", f"{parts.path[:-2]}/", f"{parts.path[:-1]}0/", "/%C3%A9/"):
        assert answer(path + place) == 403
    for origin in ("http://site.example", "null", f"http://127.0.0.1:{port + 1}"):
        assert answer(own, Origin=origin) == 403
    for host in (f"site.example:{port}", f"localhost.site.example:{port}"):
        assert answer(own, Host=host) == answer(own, Host=host, Origin=f"http://{host}") == 403
    assert answer(own, **{"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"}) == 403


def test_it_listens_on_loopback_alone():
    with server._listening(0) as listener:
        assert listener.getsockname()[0] == "127.0.0.1"


def test_the_browser_is_told_to_load_nothing_from_elsewhere(address):
    policy = asked(address, "GET", urlsplit(address).path, {}).getheader("Content-Security-Policy")
    assert policy.startswith("default-src 'self';")


@pytest.mark.parametrize(
    "size", [{"Content-Length": "300000000"}, {"Transfer-Encoding": "chunked"}]
)
def test_an_oversized_drop_is_refused_before_it_is_sent(address, size):
    assert asked(address, "POST", f"{urlsplit(address).path}drop/traces", size).status == 413


def test_a_port_in_use_and_a_wrong_scenario_are_named(cli, monkeypatch):
    monkeypatch.setenv("PYTHONWARNINGS", "")  # The command would leave its own for later tests.
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = cli("explore", "--no-browser", "--port", port)
    assert (result.exit_code, f"--port {port}: that port is in use" in result.output) == (2, True)
    result = cli("explore", "--no-browser", "--set", "lead_time_ms=soon")
    assert (result.exit_code, "lead_time_ms: must be a valid number" in result.output) == (2, True)
