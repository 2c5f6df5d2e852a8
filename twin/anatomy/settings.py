"""The `head` section."""

from abc import abstractmethod
from functools import cache
from pathlib import Path
from typing import Literal

from motion_models.settings import Settings
from twin.anatomy.head import Head
from twin.kinds import Kinds

COLIN27_FILE = Path(__file__).with_name("colin27.npz")


class HeadSettings(Settings):
    """The anatomy that is moved and imaged."""

    kind: str

    @abstractmethod
    def load(self) -> Head:
        """The head. Equal settings give the same object, so what is derived from it is reused."""


class Colin27Settings(HeadSettings):
    """Tissue maps at 1 mm, derived from the Colin27 average head."""

    kind: Literal["colin27"] = "colin27"

    def load(self) -> Head:
        return _colin27()


@cache
def _colin27() -> Head:
    head = Head.read(COLIN27_FILE)
    head.parts.flags.writeable = False
    return head


KINDS: Kinds[HeadSettings] = Kinds(HeadSettings, "colin27", {"colin27": Colin27Settings})
