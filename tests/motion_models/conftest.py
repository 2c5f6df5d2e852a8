import itertools

import pytest

from motion_models.file import MotionFile


@pytest.fixture
def saved(tmp_path):
    """Save text as a new file and return its settings; files with no times get 2 s."""
    count = itertools.count()

    def save(text, file_format="twin", **keys):
        path = tmp_path / f"motion{next(count)}.txt"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        if file_format not in ("twin", "csv", "xpace"):
            keys.setdefault("interval_s", 2)
        return MotionFile(path=path, format=file_format, **keys)

    return save
