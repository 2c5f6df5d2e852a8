"""The product's own format: seconds, millimetres and degrees, with `R = Rz Ry Rx` in RAS+."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from motion_models.poses import EULER_NAMES, to_euler
from motion_models.readers import columns
from motion_models.readers.samples import Samples
from motion_models.trace import Trace

if TYPE_CHECKING:
    import pandas as pd

HEADER = ("time_s", *EULER_NAMES)


def read(path: Path, check: bool) -> Samples:
    """The file's samples. Its header states the units, so they are not doubted."""
    return columns.read(path, columns.completed({}, timed=True), "xyz", check=False)


def trace_table(trace: Trace) -> "pd.DataFrame":
    """A trace as the seven columns of this format."""
    import pandas as pd

    # Adding zero turns -0.0 into 0.0.
    return pd.DataFrame(
        np.column_stack([trace.times_s, to_euler(trace.poses)]) + 0.0, columns=HEADER
    )
