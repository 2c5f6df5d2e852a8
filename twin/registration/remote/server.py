"""Serves a registration to several clients at once, with a thread for each."""

import ipaddress
import socket
import socketserver
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from twin.acquisition.navigator import Volume
from twin.errors import InputError
from twin.registration.interface import ImageRegistration
from twin.registration.remote import raw
from twin.registration.remote.conversation import Conversation, Limits
from twin.registration.remote.dialect import Dialect
from twin.registration.remote.framed import Reply, Status
from twin.registration.remote.wire import LinkFault, Wire, joined_address

Network = ipaddress.IPv4Network | ipaddress.IPv6Network

_FAREWELL_S = 1.0
_STOP_S = 5.0


class Server(socketserver.ThreadingTCPServer):
    """`build` makes the registration of one connection. It listens once it is constructed."""

    daemon_threads = True
    allow_reuse_address = sys.platform != "win32"  # There it would let two servers share a port.
    request_queue_size = 128

    def __init__(
        self,
        build: Callable[[], ImageRegistration],
        dialect: Dialect,
        *,
        host: str = "127.0.0.1",
        port: int = 0,
        allow: Sequence[str] = (),
        limits: Limits = Limits(),  # noqa: B008 (frozen)
        log: Callable[[str], None] = lambda line: None,
    ) -> None:
        self._build, self._dialect, self._limits, self._log = build, dialect, limits, log
        self._connections: set[socket.socket] = set()
        self._change = threading.Condition()
        if dialect.protocol == "raw" and 2 * raw.image_bytes(dialect.matrix) > limits.frame_bytes:
            raise InputError("two images of --matrix are past --max-frame-mb; raise that")
        try:
            self.address_family, *_, where = socket.getaddrinfo(
                host, port, type=socket.SOCK_STREAM
            )[0]
            self._allowed = allowed_clients(str(where[0]), allow)
            super().__init__(where, socketserver.BaseRequestHandler)  # type: ignore[arg-type]
        except (OSError, UnicodeError) as error:
            raise InputError(
                f"cannot listen on {joined_address(host, port)}: "
                f"{getattr(error, 'strerror', error)}; change --host or --port (0 takes a free one)"
            ) from error

    @property
    def address(self) -> str:
        """`HOST:PORT`, as a client gives it."""
        return joined_address(*self.socket.getsockname()[:2])

    def verify_request(self, request: Any, client_address: Any) -> bool:
        client = ipaddress.ip_address(client_address[0])
        client = getattr(client, "ipv4_mapped", None) or client
        if self._allowed and not any(client in network for network in self._allowed):
            self._log(f"{client}: not in --allow")
            return False
        with self._change:
            if len(self._connections) < self._limits.clients:
                self._connections.add(request)
                return True
        reason = f"the server has its {self._limits.clients} clients (--max-clients)"
        self._log(f"{client}: {reason}")
        self._send_away(request, reason, 0)
        return False

    def finish_request(self, request: Any, client_address: Any) -> None:
        def log(line: str) -> None:
            self._log(f"{joined_address(*client_address[:2])}: {line}")

        try:
            with self._build() as registration:
                Conversation(Wire(request), registration, self._dialect, self._limits, log).hold()
        except Exception as error:
            reason = str(error) if isinstance(error, LinkFault) else repr(error)
            log(reason)
            if not reason.startswith("idle"):
                self._send_away(request, reason, _FAREWELL_S)

    def shutdown_request(self, request: Any) -> None:
        with self._change:
            self._connections.discard(request)
            self._change.notify_all()
        super().shutdown_request(request)

    def server_close(self) -> None:
        """Stop listening, let the requests in hand be answered, and end every connection."""
        super().server_close()
        with self._change:
            for connection in self._connections:
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RD)
            self._change.wait_for(lambda: not self._connections, _STOP_S)

    def _send_away(self, connection: socket.socket, reason: str, linger_s: float) -> None:
        if self._dialect.protocol == "raw":
            return
        with suppress(OSError, LinkFault):
            wire = Wire(connection)
            wire.allow(_FAREWELL_S)
            wire.send(Reply(0, Status.BAD_REQUEST, text=reason).encoded())
            connection.shutdown(socket.SHUT_WR)
            # Closing on unread bytes resets the connection, and the reason would be lost.
            wire.allow(linger_s)
            while True:
                wire.receive(65536)


def allowed_clients(listening_on: str, allow: Sequence[str]) -> list[Network]:
    """The networks of `--allow`. With none, only loopback may be listened on."""
    words = [word for entry in allow for word in entry.replace(",", " ").split()]
    if not words and not ipaddress.ip_address(listening_on).is_loopback:
        raise InputError(
            f"--host {listening_on} can be reached from other computers, and the link has no "
            "authentication; name the clients with --allow ADDRESS"
        )
    try:
        return [ipaddress.ip_network(word, strict=False) for word in words]
    except ValueError as error:
        raise InputError(f"--allow: {error}; give numbers, as 10.0.0.5 or 10.0.0.0/24") from error


def warm_up(registration: ImageRegistration, dialect: Dialect) -> None:
    """Register a phantom, so that no client waits while code is loaded or compiled.

    Under `raw` the geometry is known, so a method that refuses it is refused here.
    """
    x, y, z = np.ix_(*(np.linspace(-1, 1, side) for side in dialect.matrix))
    radius = ((x / 0.6) ** 4 + (y / 0.7) ** 4 + (z / 0.8) ** 4) ** 0.25  # A round one has no pose.
    errors = []
    with registration:
        for phantom in np.exp(-50 * (radius - 1) ** 2), 1 / (1 + radius**12):  # Fat, then water.
            volume = Volume((phantom * (3 + x + y * z)).astype(np.float32), dialect.raw_affine)
            try:
                registration.prepare(volume)
                registration.align(volume)
            except Exception as error:  # A method may be made for other images than these.
                errors.append(error)
            else:
                return
    if dialect.protocol == "raw" and isinstance(errors[0], InputError):
        raise errors[0]
