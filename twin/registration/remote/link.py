"""The client's side of the connection."""

import socket
import weakref
from time import monotonic

from twin.acquisition.navigator import Volume
from twin.registration.remote import framed, raw
from twin.registration.remote.framed import Reply, Request, Status, Type
from twin.registration.remote.wire import LinkFault, Wire, fault_of, voxel_bytes


class Link:
    """Any fault closes the connection, so a reply that comes late has nowhere to arrive.

    The next request then connects again, and sends the reference again.
    """

    def __init__(self, address: tuple[str, int], protocol: str) -> None:
        self.address = address
        self.sent_bytes = self.round_trips = 0
        """Of the last `ask`, with any new connection that it needed."""
        self._is_raw = protocol == "raw"
        self._wire: Wire | None = None
        self._number = 0

    def connect(self, timeout_s: float) -> Wire:
        """The connection, with a deadline. One that the server has closed meanwhile is replaced."""
        deadline = monotonic() + timeout_s
        if self._wire is None or self._wire.peek() == b"":
            self.close()
            try:
                connection = socket.create_connection(self.address, timeout_s)
                self._disconnect = weakref.finalize(self, connection.close)
                # A name is looked up only once, since a look-up keeps to no timeout.
                self.address = connection.getpeername()[:2]
                self._wire, self._needs_reference = Wire(connection), not self._is_raw
            except OSError as error:
                raise fault_of(error) from error
            self.round_trips += 1
        self._wire.allow(deadline - monotonic())
        return self._wire

    def close(self) -> None:
        if self._wire is not None:
            self._disconnect()
            self._wire = None

    def set_reference(self, reference: Volume, timeout_s: float) -> None:
        """Raises LinkFault if the server does not take it."""
        self._reference, self._needs_reference = reference, not self._is_raw
        self._raw_reference = voxel_bytes(reference.data) if self._is_raw else b""
        try:
            self._ready(timeout_s)
        except LinkFault:
            self.close()
            raise

    def ask(self, moving: Volume, timeout_s: float) -> Reply:
        """The reply to this navigator and no other, or else LinkFault."""
        self.sent_bytes = self.round_trips = 0
        try:
            wire = self._ready(timeout_s)
            if self._is_raw:
                return self._ask_raw(wire, moving)
            return self._ask_framed(wire, Type.NAVIGATOR, moving)
        except BaseException:
            self.close()
            raise

    def _ready(self, timeout_s: float) -> Wire:
        wire = self.connect(timeout_s)
        if self._needs_reference:
            reply = self._ask_framed(wire, Type.REFERENCE, self._reference)
            if reply.status is not Status.OK:
                raise Refusal(framed.REFUSED + (reply.text or "no reason given"))
            self._needs_reference = False
        return wire

    def _ask_framed(self, wire: Wire, kind: Type, volume: Volume) -> Reply:
        self._number = self._number % 0xFFFF_FFFF + 1
        wire.send(self._counted(Request(kind, self._number, volume).encoded()))
        reply = framed.read_reply(wire.receive)
        if reply.status is Status.BAD_REQUEST:
            raise Refusal(f"the request was refused: {reply.text or 'no reason given'}")
        if reply.number != self._number:
            raise LinkFault(f"stale reply: it is to request {reply.number}, not {self._number}")
        # A server that has lost the reference refuses the navigator.
        self._needs_reference |= reply.status is Status.REFUSED
        return reply

    def _ask_raw(self, wire: Wire, moving: Volume) -> Reply:
        request = memoryview(self._counted(self._raw_reference + voxel_bytes(moving.data)))
        # Replies have no number, but whatever comes before the last byte has left is not this one.
        wire.send(request[:-1])
        if wire.peek():
            raise LinkFault("stale reply: it came before the request had been sent")
        wire.send(request[-1:])
        reply = raw.read_reply(wire.receive)
        if wire.peek():
            raise LinkFault("the reply is longer than six float32")
        return reply

    def _counted(self, request: bytes) -> bytes:
        self.sent_bytes += len(request)
        self.round_trips += 1
        return request


class Refusal(LinkFault):
    """The server has said why it will not go on."""
