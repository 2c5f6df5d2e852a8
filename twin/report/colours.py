"""The colours of every plot and page, by what they mean.

The first six are Okabe and Ito's, which readers with any colour vision tell apart.
"""

DESIGN = "#0072B2"
"""The design in question, or the proposal, and the data that it keeps."""
GOOD = "#009E73"
"""A gain that its interval supports, or a limit that is kept."""
BAD = "#D55E00"
"""A loss that its interval supports, and whatever is late, failed or unusable."""
CAUTION = "#E69F00"
"""A warning, and time that is spent on repeats and rescans."""
NAVIGATOR = "#CC79A7"
"""A navigator, or a camera's frame."""
ON_IMAGE = "#F0E442"
"""Letters and boxes on an image."""
REGISTRATION = "#882255"
"""The tracker's work on a measurement, and its result."""
BASELINE = "#6b7480"
"""What a design is set against: today, the first arm, an uncorrected scan, or measured data."""
FAINT = "#c3c9d0"
"""What is in the background, or may be chance."""
INK = "#22262b"
"""Text, axes, inversions and limits."""
PANEL = "#f2f5f8"
"""The ground of a tile."""
SERIES = ("#5E3C99", "#56B4E9", "#8C510A", "#A8A82A", "#1B2A6B", "#B9A7E6", "#D2B48C")
"""These only tell things apart, such as further arms, axes or tissues, and judge nothing."""
