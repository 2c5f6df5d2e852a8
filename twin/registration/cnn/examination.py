"""A network's error on held-out sittings."""

import numpy as np
import torch

from motion_models.scores import scores
from twin.registration.cnn.correlation import correlation
from twin.registration.cnn.network import Network
from twin.registration.cnn.sittings import Sitting
from twin.registration.cnn.tensors import tensor

_LOST_MM = 100.0


def examine(network: Network, sittings: list[Sitting]) -> dict[str, float]:
    """The NCC before and after one pass and, where poses are known, the error's percentiles.

    Every estimate counts, however poor its fit. `objective` is what a search minimises.
    """
    network.eval()
    before, after, errors_mm = [], [], []
    for sitting in sittings:
        reference, *others = tensor(sitting.images, network.device).split(1)
        still = torch.eye(4, device=network.device)[None]
        with torch.no_grad():
            align = network.against(reference, sitting.geometry)
            poses = [align(moving).poses for moving in others]
        for moving, pose in zip(others, poses, strict=True):
            before.append(correlation(reference, moving, still, sitting.geometry).item())
            after.append(correlation(reference, moving, pose, sitting.geometry).item())
        if sitting.poses is not None:
            errors_mm.append(scores(sitting.poses[1:], torch.cat(poses).cpu().double().numpy()))
    figures = {"ncc_before": np.mean(before), "ncc_after": np.nan_to_num(after).mean()}
    figures["objective"] = 1 - figures["ncc_after"]
    if errors_mm:
        found = np.fmin(errors_mm, _LOST_MM)
        figures["objective"] = found.mean()
        for size, part in ("small", found[:, 0::2]), ("large", found[:, 1::2]):
            figures[f"{size}_median_mm"], figures[f"{size}_p95_mm"] = np.percentile(part, [50, 95])
    return {name: round(float(value), 5) for name, value in figures.items()}
