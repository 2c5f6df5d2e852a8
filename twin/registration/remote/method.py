"""Registration by a server, in which every fault of the link is a result."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from time import perf_counter
from typing import Annotated, Any, Literal, Self, cast

import numpy as np
from pydantic import Field, field_validator, model_validator

from motion_models.poses import Floats, Pose
from twin.acquisition.navigator import Navigator, Volume
from twin.errors import InputError
from twin.kinds import OFF
from twin.registration.interface import TIMED_OUT, ImageRegistration, Latency, Result
from twin.registration.latency import LatencyOf
from twin.registration.latency_log import MAX_LATENCY_MS
from twin.registration.remote.client import ExternalPeer, OwnPeer
from twin.registration.remote.network import Exchange, NetworkLatency
from twin.registration.remote.session import Reply, Status
from twin.registration.remote.wire import (
    LinkFault,
    LinkTimeout,
    joined_address,
    split_address,
)
from twin.registration.remote.wire_format import WireFormat
from twin.registration.settings import KINDS, AnyLatency, RegistrationSettings
from twin.registration.surrogates import SurrogateSettings

_METHODS = KINDS.with_default("cnn")
TIMEOUTS_BEFORE_PAUSE, LONGEST_PAUSE = 2, 8


class RemoteSettings(WireFormat, RegistrationSettings):
    """Each navigator is sent over TCP to a server, which answers with a pose."""

    kind: Literal["remote"] = "remote"
    address: str | None = None
    """`HOST:PORT` of your server. With none, one is started on loopback and ended afterwards."""
    method: Annotated[RegistrationSettings, _METHODS] | None = None
    """With no `address`: the registration that is served, by default `cnn`."""
    timeout_ms: float = Field(default=1000, ge=1, le=MAX_LATENCY_MS)
    """A reply that takes longer, really or in the simulation, is a failure that costs this long."""
    fallback: Annotated[RegistrationSettings, KINDS] | None = None
    """The registration that takes over after a failure. Its latency is added to the failure's."""
    max_shift_mm: float = Field(default=100, gt=0, le=1000)
    """A reply that moves the navigator's centre farther is a failure."""
    max_turn_deg: float = Field(default=45, gt=0, le=360)
    """A reply with a larger rotation is a failure."""
    latency: AnyLatency = NetworkLatency()
    """How long a result takes in the simulated scanner. With an `address`: `measured`."""

    @model_validator(mode="before")
    @classmethod
    def _defaults_follow_the_address(cls, keys: dict[str, Any]) -> dict[str, Any]:
        if keys.get("address") is None:
            return keys | {"method": keys.get("method") or {}}
        return {"latency": "measured"} | keys

    @field_validator("address", mode="before")
    @classmethod
    def _host_and_port(cls, value: Any) -> Any:
        return None if value is None else joined_address(*split_address(str(value)))

    @field_validator("fallback", mode="before")
    @classmethod
    def _none_is_a_word(cls, value: Any) -> Any:
        return None if value in OFF else value

    @model_validator(mode="after")
    def _check_method(self) -> Self:
        method = self.method
        if method and self.address:
            raise ValueError("the server at an address has its own method; remove one of the two")
        if isinstance(method, SurrogateSettings | RemoteSettings):
            raise ValueError(f"method {method.kind} cannot be served; name one such as iterative")
        if method and method.latency != type(method).model_fields["latency"].default:
            raise ValueError("method.latency has no effect; the server's time is latency.server")
        return self

    @model_validator(mode="after")
    def _check_latencies(self) -> Self:
        server = self.latency.server if isinstance(self.latency, NetworkLatency) else self.latency
        if (self.protocol == "raw" or self.reply == "fire") and server.kind == "per-iteration":
            which = "the protocol raw" if self.protocol == "raw" else "the reply fire"
            raise ValueError(f"{which} reports no iterations; give another latency")
        if self.fallback and self.fallback.latency.kind == "measured" != self.latency.kind:
            raise ValueError("fallback.latency can be measured only if latency is measured too")
        return self

    def build(self, rng: np.random.Generator) -> "RemoteRegistration":
        return RemoteRegistration(self, rng)

    def build_latency(self, rng: np.random.Generator) -> Latency:
        """The latency that each result brings. The models are built here to check their files."""
        self.latency.build(rng)
        if self.fallback:
            self.fallback.build_latency(rng)
        return LatencyOf(lambda result: cast(Exchange, result).latency_ms)

    @property
    def is_timed(self) -> bool:
        """True for a user's server too, which times out in real time whatever is simulated."""
        return super().is_timed or self.needs_server()

    def gives_up_ms(self) -> float | None:
        """The timeout plus the fallback's; None if a fallback always answers."""
        fallback_ms = self.fallback.gives_up_ms() if self.fallback else 0
        return None if fallback_ms is None else self.timeout_ms + fallback_ms

    def result_quantiles_ms(self, shares: Floats) -> Floats | None:
        """None with a fallback, whose latency comes on top."""
        return None if self.fallback else super().result_quantiles_ms(shares)

    def slowest_result_ms(self, rare: float, until_s: float) -> float:
        latencies_ms = self._slow_latencies_ms(self.method or self, rare, until_s)
        if self.fallback and latencies_ms.max() > self.timeout_ms:
            return self.timeout_ms + self.fallback.slowest_result_ms(rare, until_s)
        answered_ms = latencies_ms[latencies_ms < self.timeout_ms]
        return float(answered_ms.max(initial=self.gives_up_ms() or 0))

    def needs_server(self) -> bool:
        return self.address is not None

    def assumptions(self) -> list[str]:
        notes = super().assumptions()
        if self.method:
            unused = self.method.latency.assumptions()
            notes += [note for note in self.method.assumptions() if note not in unused]
        if self.axes == "thesis":
            notes.append("The signs of the thesis's axes are not published, and are assumed.")
        if self.fallback:
            notes += [f"Fallback: {note}" for note in self.fallback.assumptions()]
        return notes


class RemoteRegistration(ImageRegistration):
    """A client that draws its own latency, since a simulated timeout changes the result."""

    def __init__(self, settings: RemoteSettings, rng: np.random.Generator) -> None:
        self.settings = settings
        """A calibration may change what the replies mean, between navigators."""
        own, noise, times = (np.random.default_rng(n) for n in rng.integers(2**63, size=3))
        self._latency = settings.latency.build(own)
        self._fallback = settings.fallback.build(noise) if settings.fallback else None
        if settings.fallback:
            self._fallback_latency = settings.fallback.build_latency(times)
        self._peer: OwnPeer | ExternalPeer = (
            OwnPeer(settings.method, settings)
            if settings.method
            else ExternalPeer(str(settings.address), settings, settings.timeout_ms)
        )
        self._held = ExitStack()
        self._timeouts = self._pause = 0

    def __enter__(self) -> Self:
        if self._fallback:
            self._held.enter_context(self._fallback)
        return self

    def __exit__(self, *exception: object) -> None:
        with self._held:
            self._peer.close()

    def set_reference(self, navigator: Navigator) -> None:
        self._start(navigator.volume())
        if self._fallback:
            self._fallback.set_reference(navigator)

    def register(self, navigator: Navigator) -> Result:
        start_s = getattr(navigator, "registration_start_us", -math.inf) / 1e6
        result, fallback = self._measure(navigator.volume(), start_s), self._fallback
        if result.pose is not None or fallback is None:
            return result
        return self._by_fallback(result, lambda: fallback.register(navigator), start_s)

    def prepare(self, reference: Volume) -> None:
        """Raises InputError if the server cannot be reached, or refuses the reference."""
        if not isinstance(self._fallback, ImageRegistration | None):
            raise InputError("registration.fallback sees no images; name one such as iterative")
        self._start(reference)
        if self._fallback:
            self._fallback.prepare(reference)

    def align(self, moving: Volume) -> Exchange:
        """One exchange outside a scan, with no scan time and so no simulated outage."""
        result, fallback = self._measure(moving, -math.inf), self._fallback
        if result.pose is not None or not isinstance(fallback, ImageRegistration):
            return result
        return self._by_fallback(result, lambda: fallback.timed_align(moving), -math.inf)

    def _start(self, reference: Volume) -> None:
        self._placing = self.settings.world_from_reply(reference)
        self._unplacing = np.linalg.inv(self._placing)
        self._reference, self._middle_mm = reference, reference.middle_mm
        self._peer.start(reference)
        self._timeouts = self._pause = 0

    def _measure(self, moving: Volume, start_s: float) -> Exchange:
        if self._pause:
            self._pause -= 1
            return Exchange(None, "not sent: the server has stopped answering", fault="skipped")
        if self.settings.protocol == "raw" and not _on_one_grid(moving, self._reference):
            return Exchange(None, "raw needs the image on the reference's grid", fault="skipped")
        result, timeout_ms = self._exchange(moving), self.settings.timeout_ms
        if result.fault != "timeout":
            latency_ms = self._latency.draw_ms(result, start_s)
            if latency_ms <= timeout_ms:
                self._timeouts = 0
                return replace(result, latency_ms=latency_ms)
            self._peer.link.drop()
            is_down = latency_ms == math.inf and self.settings.latency.gives_up_ms() is None
            why = "timeout: the network is down" if is_down else "timeout"
            result = Exchange(None, why, elapsed_ms=result.elapsed_ms, fault="timeout")
        self._timeouts += 1
        if self._timeouts >= TIMEOUTS_BEFORE_PAUSE:
            self._pause = min(2 ** (self._timeouts - TIMEOUTS_BEFORE_PAUSE), LONGEST_PAUSE)
        return replace(result, latency_ms=timeout_ms)

    def _exchange(self, moving: Volume) -> Exchange:
        start = perf_counter()
        try:
            reply = self._peer.ask(moving, self.settings.timeout_ms / 1000)
        except LinkFault as fault:
            elapsed_ms = 1000 * (perf_counter() - start)
            if isinstance(fault, LinkTimeout):
                return Exchange(None, str(fault), elapsed_ms=elapsed_ms, fault="timeout")
            return Exchange(None, str(fault), elapsed_ms=elapsed_ms, fault="link")
        elapsed_ms, link = 1000 * (perf_counter() - start), self._peer.link
        return Exchange(
            *self._judged(reply),
            reply.iterations,
            elapsed_ms,
            link.sent_bytes,
            link.round_trips,
            reply.six if reply.status is Status.OK else None,
            reply.server_ms,
        )

    def _judged(self, reply: Reply) -> tuple[Pose | None, str]:
        settings = self.settings
        if reply.status is not Status.OK:
            return None, reply.text or "the server found no pose"
        if not all(map(math.isfinite, reply.six)):
            return None, "the reply holds NaN or infinity"
        # The angles are judged as they came: as a rotation, any number would wrap into range.
        if (angle_deg := np.abs(settings.in_order(reply.six)[3:]).max()) > settings.max_turn_deg:
            return None, f"absurd reply: a rotation of {angle_deg:.3g} deg"
        pose = self._placing @ settings.pose_of(reply.six) @ self._unplacing
        if (moved_mm := math.dist(pose @ self._middle_mm, self._middle_mm)) > settings.max_shift_mm:
            return None, f"absurd reply: a translation of {moved_mm:.3g} mm"
        return pose, ""

    def _by_fallback(
        self, failed: Exchange, work: Callable[[], Result], start_s: float
    ) -> Exchange:
        """The fallback's result, started when the failure is known. The failure stays on record."""
        result = work()
        own_ms = self._fallback_latency.draw_ms(result, start_s + failed.latency_ms / 1000)
        if own_ms == math.inf and self.settings.fallback:
            result, own_ms = Result(None, TIMED_OUT), self.settings.fallback.gives_up_ms() or own_ms
        outcome = f"failed too: {result.failure}" if result.pose is None else "took over"
        return replace(
            failed,
            pose=result.pose,
            failure=f"{failed.failure}; the fallback {outcome}",
            iterations=result.iterations,
            elapsed_ms=failed.elapsed_ms + result.elapsed_ms,
            latency_ms=failed.latency_ms + own_ms,
        )


def _on_one_grid(one: Volume, other: Volume) -> bool:
    return one.data.shape == other.data.shape and np.abs(one.affine - other.affine).max() < 1e-4
