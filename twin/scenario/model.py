"""A scenario: every setting of a scan, checked, and the subjects that it scans."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

import motion_models.kinds
import policies.kinds
import sequences.kinds
from motion_models.file import MotionFile
from motion_models.motion import MotionError, MotionSettings
from motion_models.played_samples import PlayedSamples
from motion_models.settings import Settings
from policies.policy import PolicySettings
from sequences.relaxation import t2_star_note
from sequences.settings import SequenceSettings
from twin.anatomy import settings as heads
from twin.anatomy.field import B0Settings, overridden
from twin.errors import InputError, option
from twin.imaging.settings import ImageSettings
from twin.kinds import OFF, Kinds, as_section
from twin.plugins import Plugins
from twin.registration import latency as latencies
from twin.registration import settings as registrations
from twin.registration.settings import RegistrationSettings
from twin.registration.surrogates import SurrogateSettings
from twin.scanner.scanner import FailureRule
from twin.scenario.exam import ONLY, SAME_IN_EVERY_SCAN, ExamSettings
from twin.storage.results import sha256_of
from twin.tracking import settings as trackers
from twin.tracking.navigator import settings as navigators
from twin.tracking.navigator.files import fixed_keys
from twin.tracking.navigator.surrogate import ignored_keys
from twin.tracking.navigator.tracker import LateRule

MAX_SUBJECTS = 1_000_000

SEQUENCES: Kinds[SequenceSettings] = Kinds(SequenceSettings, "flair-7t", sequences.kinds.KINDS)
MOTIONS: Kinds[MotionSettings] = Kinds(MotionSettings, "child", motion_models.kinds.KINDS)
POLICIES: Kinds[PolicySettings] = Kinds(PolicySettings, "imoco", policies.kinds.KINDS)

SECTIONS: dict[str, Kinds[Any]] = {
    "sequence": SEQUENCES,
    "tracker": trackers.KINDS,
    "navigator": navigators.KINDS,
    "head": heads.KINDS,
    "motion": MOTIONS,
    "registration": registrations.KINDS,
    "registration.latency": latencies.KINDS,
    "policy": POLICIES,
}
PLUGINS = Plugins(tuple(SECTIONS.values()))


def _stamp(path: Path) -> tuple[int, int, int] | None:
    status = path.stat() if os.path.exists(path) else None  # noqa: PTH110
    return status and (status.st_ino, status.st_size, status.st_mtime_ns)


def _section() -> Any:
    return Field(default={}, validate_default=True)


class Scenario(Settings):
    """One scan or an exam, or with `subjects` and `arms` a study. Every key has a default."""

    format: Literal[3] = 3
    """Written into saved scenarios, so that later releases keep their model."""
    description: str = ""
    """A line of text for the report."""
    seed: int = Field(default=1, ge=0)
    """Seeds the motion, the navigators' noise and the latency, each in a stream of its own."""
    subject: int = Field(default=0, ge=0, lt=MAX_SUBJECTS)
    """Which of a study's subjects `twin run` scans."""
    sampling: Literal["spread", "random"] = "spread"
    """Whether the subjects are spread evenly over a population, or drawn independently."""
    b0: B0Settings | None = B0Settings()
    """How the subject's field changes, in navigators and in the main scan; or `none`."""
    sequence: Annotated[SequenceSettings, SEQUENCES] = _section()
    """The protocol."""
    tracker: Annotated[trackers.TrackerSettings, trackers.KINDS] = _section()
    """What measures the head: navigators, or a camera."""
    navigator: Annotated[navigators.NavigatorSettings, navigators.KINDS] = _section()
    """The navigator, and where in the shot it plays."""
    lead_time_ms: float = Field(default=300, ge=0, le=600_000)
    """From the navigator's end to the train: the time that the registration is given."""
    when_too_long: Literal["refuse", "stretch"] = "refuse"
    """If navigator and lead time do not fit: refuse, or lengthen TI and TR by what is lacking."""
    late: LateRule = "apply-next"
    """A late result counts when it comes, is dropped, or holds the train back."""
    on_failure: FailureRule = "repeat"
    """After a failed registration: repeat the train before it, once, or make no decision."""
    head: Annotated[heads.HeadSettings, heads.KINDS] = _section()
    """The anatomy."""
    motion: Annotated[MotionSettings, MOTIONS] = _section()
    """How the head moves."""
    registration: Annotated[RegistrationSettings, registrations.KINDS] = _section()
    """How navigators are measured, and how long that takes."""
    policy: Annotated[PolicySettings, POLICIES] = _section()
    """What is done with each estimate."""
    tolerance_mm: float = Field(default=1.0, gt=0, le=1000)
    """The residual above which a train is corrupted, whatever the policy's threshold."""
    rescan_above_mm: float | None = Field(default=None, gt=0, le=1000)
    """A scan whose weighted residual passes this is done once more."""
    rescan_uncorrected_percent: float | None = Field(default=None, ge=0, le=100)
    """The share of uncorrected scans that your site repeats. It sets `rescan_above_mm`."""
    image: ImageSettings | None = None
    """`none`, or the image to simulate and score; `{}` takes the defaults."""
    exam: ExamSettings | None = None
    """`none`, or several scans of one person in a slot."""
    subjects: int | None = Field(default=None, ge=1, le=MAX_SUBJECTS)
    """Studies only: how many subjects; by default 20, or every file that `motion.path` matches."""
    arms: dict[str, dict[str, Any] | None] = Field(default_factory=dict)
    """Studies only: named sets of overrides of the keys above."""
    inputs_id: str | None = None
    """In a saved scenario: names the note in your home folder of where its input files lay."""

    _source: Any = None
    _overruled: tuple[str, ...] = ()
    """A warning for each stated key of the navigator that a Pulseq file replaces."""
    _may_be_none = field_validator("b0", "exam", mode="before")(as_section)

    @field_validator("image", mode="before")
    @classmethod
    def _none_is_a_word(cls, value: Any) -> Any:
        if value not in (*OFF, None) and not isinstance(value, dict | ImageSettings):
            raise ValueError("must be none, or a mapping such as {resolution_mm: 2}")
        return None if value in OFF else value

    @field_validator("navigator", "image")
    @classmethod
    def _complete_b0(cls, part: Any, info: ValidationInfo) -> Any:
        """A saved scenario states every key, so a part's own `b0` takes the subject's here."""
        if part is None or not isinstance(part.b0, B0Settings):
            return part
        return part.model_copy(update={"b0": overridden(info.data.get("b0"), part.b0)})

    @field_validator("policy", "tracker", mode="before")
    @classmethod
    def _false_is_off(cls, value: Any) -> Any:
        return "none" if value is False else value

    @model_validator(mode="after")
    def _has_one_limit(self) -> Self:
        if None not in (self.rescan_above_mm, self.rescan_uncorrected_percent):
            raise ValueError(
                "rescan_above_mm and rescan_uncorrected_percent both set the limit for rescans; "
                "remove one, or set it to null"
            )
        return self

    @property
    def has_rescans(self) -> bool:
        return (self.rescan_above_mm, self.rescan_uncorrected_percent) != (None, None)

    @property
    def max_repeats(self) -> int:
        """The policy's cap, which is half the shots unless it states one."""
        cap = self.policy.max_repeats
        return self.sequence.protocol().shots // 2 if cap is None else cap

    @property
    def plays_navigators(self) -> bool:
        return isinstance(self.tracker, trackers.NavigatorTrackerSettings)

    @property
    def may_render(self) -> bool:
        """Whether it has navigators, and a registration that is none of the twin's surrogates."""
        return self.plays_navigators and not isinstance(self.registration, SurrogateSettings)

    @property
    def navigator_b0(self) -> B0Settings | None:
        """The field that navigators see."""
        return overridden(self.b0, self.navigator.b0)

    @property
    def image_b0(self) -> B0Settings | None:
        """The field that the main scan sees, whether or not its image is made."""
        return overridden(self.b0, self.image.b0) if self.image else self.b0

    def b0_assumptions(self) -> list[str]:
        """What is assumed of the field, for navigators and main scan apart if theirs differ."""
        fields = {"": self.image_b0}
        if self.plays_navigators and self.navigator_b0 != self.image_b0:
            fields = {"In navigators, ": self.navigator_b0, "In the main scan, ": self.image_b0}
        return [
            where + note
            for where, b0 in fields.items()
            for note in (b0.assumptions() if b0 else ["B0 does not change."])
        ]

    def image_assumptions(self) -> list[str]:
        """What is assumed of any image, with the T2* times if its echoes decay by them."""
        if self.image is None:
            return []
        decays = self.image.t2_star_decay and self.sequence.protocol().contrast.readout == "gre"
        return self.image.assumptions() + [t2_star_note(self.sequence.field_t)] * decays

    def ignored_keys(self) -> dict[str, str]:
        """Each key, or section of keys, that has no effect on a scan, with the reason.

        Each section declares its own. Those that one section leaves unused in another are here.
        """
        method = self.registration
        found = dict.fromkeys(("description", "format", "inputs_id"), "no scan reads it")
        reason = f"with this navigator, the registration {method.kind} does not see it"
        unseen = ignored_keys(self.navigator, self.navigator_b0, method)
        found |= {f"navigator.{key}": reason for key in unseen}
        for name in ("sequence", "tracker", "navigator", "policy"):
            own = getattr(self, name).ignored_keys()
            found |= {f"{name}.{key}": reason for key, reason in own.items()}
        found |= dict.fromkeys(fixed_keys(self.sequence, self.navigator), "a Pulseq file gives it")
        if isinstance(self.motion, PlayedSamples):
            reason = "this motion's samples are not filled in"
            found |= {f"motion.{key}": reason for key in self.motion.ignored_keys()}
        if method.kind == "remote":
            reason = "the server's time is registration.latency.server"
            found["registration.method.latency"] = reason
        if "policy.max_repeats" in found:
            found["on_failure"] = found["policy.max_repeats"]
        reason = f"the tracker {self.tracker.kind} does not use it"
        return found | dict.fromkeys(self.tracker.ignored_sections, reason)

    def sequence_values(self) -> dict[str, dict[str, Any]]:
        """Each value of the sequence with its label and source, as plain data."""
        return {key: vars(fact) for key, fact in self.sequence.facts().items()}

    def tracker_values(self) -> dict[str, dict[str, Any]]:
        """Each value of the tracker with its label and source, as plain data."""
        return {key: vars(fact) for key, fact in self.tracker.facts().items()}

    def input_hashes(self) -> dict[str, str]:
        """The SHA-256 of each input file."""
        return {str(path): sha256_of(path) for path in self.input_files()}

    @contextmanager
    def steady_inputs(self) -> Iterator[dict[str, str]]:
        """Refuse what the block found if an input file changed meanwhile.

        The mapping that it yields holds the files' hashes afterwards, when their readers have
        refused any that are too large to hash.
        """
        files, hashes = list(self.input_files()), dict[str, str]()
        stamps = list(map(_stamp, files))
        yield hashes
        hashes |= self.input_hashes()
        for path, stamp in zip(files, stamps, strict=True):
            if _stamp(path) != stamp:
                raise InputError(f"{path} changed while it was in use; start again")

    def input_files(self) -> Iterator[Path]:
        yield from self.sequence.input_files()
        yield from super().input_files()

    def resolved(self) -> dict[str, Any]:
        """Every key of one scan with its value, as plain data."""
        return self.model_dump(mode="json", exclude={"subjects", "arms", "inputs_id"})


def scans_of(scenario: Scenario) -> dict[str, Scenario]:
    """Each scan of an exam, as a scenario by itself. Any other scenario is its own ONLY scan."""
    if scenario.exam is None:
        return {ONLY: scenario}
    shared = {key: getattr(scenario, key) for key in SAME_IN_EVERY_SCAN} | {"exam": None}
    return {name: scan.model_copy(update=shared) for name, scan in scenario.exam.scans}


def refuse_exam(scenario: Scenario, work: str = "this") -> None:
    """Raise InputError for an exam, in work that takes one scan."""
    if scenario.exam:
        names = list(scans_of(scenario))
        raise InputError(
            f"exam: {work} takes one scan, and this exam has {', '.join(names)}; pick one by its "
            f"name, as with {option('overrides', f'exam={names[0]}')}"
        )


def motion_files(scenario: Scenario) -> list[Path]:
    """The files that `motion.path` names, in order; none for a synthetic motion."""
    motion = scenario.motion
    path: Path | None = getattr(motion, "path", None)
    if path is None:
        return []
    if not isinstance(motion, MotionFile):  # A plug-in's own kind of file.
        motion = MotionFile(path=path, format="twin")
    try:
        return motion.matches()
    except MotionError as error:
        raise InputError(f"motion.path: {error}") from error


def for_subject(scenario: Scenario, subject: int, files: list[Path] | None = None) -> Scenario:
    """The scenario of one subject. `files` is `motion_files(scenario)`, if it is at hand."""
    files = motion_files(scenario) if files is None else files
    motion = scenario.motion
    if len(files) > 1 and subject >= len(files):
        raise InputError(f"subject: motion.path matches subjects 0 to {len(files) - 1} only")
    if files:
        motion = motion.model_copy(update={"path": files[subject % len(files)]})
    return scenario.model_copy(update={"subject": subject, "motion": motion})
