"""ITK's text list of affine transforms, along LPS, from the reference to each moved volume."""

from pathlib import Path

import numpy as np

from motion_models.motion import MotionError
from motion_models.readers.samples import Samples, to_ras
from motion_models.readers.table import Table
from motion_models.readers.text import quoted, read_lines, refusal

_KEYS = ("Transform", "Parameters", "FixedParameters")
_AFFINE = ("affinetransform_", "matrixoffsettransformbase_")


def read(path: Path, check: bool) -> Samples:
    """The poses `p' = A (p - c) + c + t`, with A and t the parameters and c the fixed ones."""
    lines: list[int] = []
    values: list[str] = []
    for number, line in enumerate(read_lines(path), 1):
        key, _, value = line.strip().partition(":")
        expected = _KEYS[len(lines) % 3]
        if key.strip().lower() == expected.lower():
            lines.append(number)
            values.append(value)
        elif key[:1] not in "#`" and (lines or key in _KEYS):
            raise refusal(
                path, number, f"expected '{expected}:', not {quoted(line)}; mend the block"
            )
    if not lines:
        raise MotionError(f"{path} has no line 'Transform:'; set the format that it has")
    if len(lines) % 3:
        raise refusal(path, lines[-1], "the last transform is cut short; complete or remove it")
    for number, kind in zip(lines[::3], values[::3], strict=True):
        if not kind.strip().lower().startswith(_AFFINE):
            raise refusal(path, number, f"{quoted(kind)} is not read; save each as AffineTransform")

    twelve = Table(path, lines[1::3], values[1::3], " ", 12).numbers(range(12))
    centres = Table(path, lines[2::3], values[2::3], " ", 3).numbers(range(3))
    matrices = twelve[:, :9].reshape(-1, 3, 3)
    left, stretches, right = np.linalg.svd(matrices)
    bent = (np.abs(stretches - 1).max(axis=1) > 1e-3) | (np.linalg.det(matrices) < 0)
    if bent.any():
        cause = "this transform scales, shears or mirrors; register with six degrees of freedom"
        raise refusal(path, lines[1::3][bent.argmax()], cause)
    poses = np.tile(np.eye(4), (len(twelve), 1, 1))
    poses[:, :3, :3] = left @ right  # The nearest rotation: the file has about six digits.
    poses[:, :3, 3] = twelve[:, 9:] + centres - np.einsum("nij,nj->ni", matrices, centres)
    return Samples(to_ras(poses, "LPS"), lines[1::3])
