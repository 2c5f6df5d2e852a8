"""Rajwade's (2019) mean absolute errors in degrees, as ranges, at the centre and at the edge."""

PAIR_MS = 50.0

Range = tuple[float, float]

_HEADS = {"cnn": {"centre": (0.3, 0.3), "edge": (0.7, 1.4)}}

ERRORS_DEG: dict[str, dict[str, dict[str, Range]]] = {
    "wide": {
        "gaussian-process": {"centre": (1.96, 1.96)},
        "dense": {"centre": (0.65, 0.65), "edge": (1.25, 1.5)},
        "cnn": {"centre": (0.3, 0.3), "edge": (0.4, 0.4)},
    },
    "wide-snr50": {"cnn": {"centre": (0.5, 0.5), "edge": (0.75, 0.75)}},
    "narrow": {"cnn": {"centre": (0.18, 0.18), "edge": (0.28, 0.28)}},
    "narrow-snr50": {"cnn": {"centre": (0.3, 0.3), "edge": (0.7, 0.7)}},
    # His heads were slices of OASIS-3.
    "heads": _HEADS,
    "colin27": _HEADS,
}
