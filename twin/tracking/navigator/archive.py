"""`navigators.h5`: a scan's navigators as MRD images, each with the pose that is to be found."""

from dataclasses import dataclass
from pathlib import Path

from twin.results import Writable
from twin.scanner.tracker import Tracker
from twin.threads import one_thread
from twin.tracking.navigator.plan import NavigatorTracking
from twin.tracking.navigator.tracker import NavigatorTracker, PlayedNavigator
from twin.tracking.plan import Tracking


@dataclass(frozen=True, eq=False)
class NavigatorArchive:
    """Navigators that are rendered as they are written, so that only one is in memory.

    Each has noise of its own, so these are the images that the scan's registration was given, or
    that a surrogate stood in for.
    """

    navigators: list[PlayedNavigator]
    field_t: float

    def write(self, path: Path) -> None:
        """Write the images as a server is sent them: with the planned geometry, in order."""
        from twin.acquisition import mrd

        with mrd.ismrmrd.Dataset(str(path)) as dataset, one_thread():
            dataset.write_xml_header(mrd.header_of(self.navigators[0].volume(), self.field_t))
            for navigator in self.navigators:
                attributes = {
                    **mrd.pose_attributes(navigator.true_pose()),
                    **mrd.pose_attributes(navigator.fov, mrd.FOV),
                    mrd.TIME: navigator.middle_s,
                }
                ticks = round(max(navigator.middle_s, 0) / mrd.TICK_S)
                image = mrd.image_of(navigator.volume(), navigator.index, attributes, ticks)
                dataset.append_image("image_0", image)


def saved_navigators(tracking: Tracking, tracker: Tracker) -> dict[str, Writable]:
    """The file that `navigator.save` adds to a run's folder, by its name; or none."""
    if not (isinstance(tracking, NavigatorTracking) and isinstance(tracker, NavigatorTracker)):
        return {}
    archive = NavigatorArchive(tracker.played, tracking.protocol.contrast.field_t)
    return {"navigators.h5": archive} if tracking.navigator.save else {}
