"""The other end of the link: a user's server, or the one that is started for the scan."""

import math
from typing import Protocol

from twin.acquisition.navigator import Volume
from twin.errors import InputError, RunError
from twin.registration.remote.dialect import Dialect
from twin.registration.remote.framed import REFUSED, Reply
from twin.registration.remote.link import Link, Refusal
from twin.registration.remote.own_server import PATIENCE_S, OwnServer, borrow, give_back
from twin.registration.remote.terms import Terms
from twin.registration.remote.wire import LinkFault, split_address
from twin.registration.settings import RegistrationSettings

_START_S = 5.0


class Peer(Protocol):
    """A server, as a scan sees it."""

    link: Link

    def start(self, reference: Volume) -> None:
        """Hand over the reference, or raise InputError."""
        ...

    def ask(self, moving: Volume, timeout_s: float) -> Reply:
        """The reply, or a LinkFault that is to be counted."""
        ...

    def close(self) -> None:
        """Release it."""
        ...


class UsersPeer:
    """It connects at once, so that a study learns of a wrong address before its first scan."""

    def __init__(self, terms: Terms) -> None:
        self._name = f"registration.address {terms.address}"
        self._start_s = max(terms.timeout_ms / 1000, _START_S)
        self.link = Link(split_address(str(terms.address)), terms.protocol)
        try:
            self.link.connect(self._start_s)
        except LinkFault as fault:
            raise InputError(
                f"{self._name}: the server cannot be reached ({fault}); start it, or mend the "
                "address"
            ) from fault

    def start(self, reference: Volume) -> None:
        try:
            self.link.set_reference(reference, self._start_s)
        except Refusal as fault:
            raise InputError(f"{self._name}: {fault}") from fault
        except LinkFault as fault:
            raise InputError(
                f"{self._name}: the server did not take the reference ({fault}); check that "
                "registration.protocol is the server's, and that it allows this computer"
            ) from fault

    def ask(self, moving: Volume, timeout_s: float) -> Reply:
        return self.link.ask(moving, timeout_s)

    def close(self) -> None:
        self.link.close()


class OwnPeer:
    """Its real faults are no part of the scenario, so they never reach the figures."""

    def __init__(self, method: RegistrationSettings, dialect: Dialect) -> None:
        self._method, self._dialect = method, dialect
        self._server: OwnServer | None = None

    def start(self, reference: Volume) -> None:
        self._reference = reference
        is_new = self._server is None
        if self._server is None:
            self._server = borrow(self._method, self._dialect)
            self.link = Link(self._server.address, self._dialect.protocol)
        try:
            self.link.set_reference(reference, PATIENCE_S)
            if is_new and self._dialect.protocol == "raw":
                self._try_raw(self._server)
        except Refusal as fault:
            raise InputError(f"registration.method: {fault}") from fault
        except LinkFault as fault:
            raise RunError(f"the registration server failed: {fault}") from fault

    def ask(self, moving: Volume, timeout_s: float) -> Reply:
        try:
            return self.link.ask(moving, PATIENCE_S)
        except LinkFault:
            if self._server:
                self._server.stop()
            self._server = None
        self.start(self._reference)
        try:
            return self.link.ask(moving, PATIENCE_S)
        except LinkFault as fault:
            raise RunError(f"the registration server failed twice: {fault}") from fault

    def close(self) -> None:
        if self._server:
            self.link.close()
            give_back(self._server)
            self._server = None

    def _try_raw(self, server: OwnServer) -> None:
        """Under `raw` a refusal is only NaN, and its reason is in what the server prints."""
        if math.isnan(self.link.ask(self._reference, PATIENCE_S).six[0]):
            reason = server.last_words()
            if reason.startswith(REFUSED):
                raise Refusal(reason)
