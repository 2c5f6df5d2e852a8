"""The keys of a sequence from a header: each stated, computed, assumed or asked for.

No time is ever assumed.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sequences.console import FILL_IN
from sequences.protocol import MAX_MATRIX, MAX_TRAIN
from twin.scenario.from_console.header import ProtocolHeader, Stated, stated_axes

_LONGEST_MS = 60_000
_EXCITATION_MS = 100
"""With an inversion, a repetition time under this is from one excitation to the next."""
_ON_CONSOLE = {
    "readout": "tse for spin echoes, or gre for gradient echoes",
    "field_t": "the field strength",
    "tr_ms": "TR from one shot to the next (for an MPRAGE on Philips, the TFE shot interval)",
    "ti_ms": "TI (Philips: IR delay or prepulse delay), or null with no inversion",
    "ti_to": "k-centre if TI runs to the centre of k-space, as in MPRAGE; else train-start",
    "echoes": "the turbo factor (Philips: TSE or TFE factor; GE: echo train length)",
    "echo_spacing_ms": "the echo spacing (GE: ESP); for gradient echoes, from pulse to pulse",
    "contrasts": "the number of contrasts, with echoes as the turbo factor of one",
    "matrix": "the acquired samples along readout and phase, and in 3D the partitions",
    "fov_mm": "the FOV along each axis of the matrix",
    "slices": "the number of slices",
    "slice_mm": "the slice thickness",
    "slice_gap_mm": "the gap between slices (Siemens: distance factor times thickness)",
    "concatenations": "the number of concatenations (Philips: packages; GE: acquisitions)",
    "acceleration": "the GRAPPA, SENSE, ARC or ASSET factor; 1 with none",
    "calibration_lines": "the integrated reference lines; 0 with none, or with a separate scan",
    "partial_fourier": "partial Fourier along phase (Philips: halfscan), as 6/8 or 0.75",
    "oversampling": "the factors along phase and partition, as 1.25 for 25%; 1 with none",
    "shutter": "elliptical with elliptical scanning (Philips: k-space shutter), or none",
    "averages": "the averages (NSA, NEX) as a whole number; a part of one is partial_fourier",
}


@dataclass(frozen=True)
class Entry:
    """One key of the sequence."""

    key: str
    value: Any
    comment: str

    @property
    def is_open(self) -> bool:
        return FILL_IN in (self.value if isinstance(self.value, list) else [self.value])


def _asked(key: str, hint: str = "", value: Any = FILL_IN) -> Entry:
    return Entry(key, value, f"fill in: {_ON_CONSOLE[key]}{hint}")


def _from_file(key: str, value: Any, *fields: str) -> Entry:
    return Entry(key, value, f"from the file: {', '.join(dict.fromkeys(fields))}")


def _stated(key: str, stated: Stated | None, hint: str = "") -> Entry:
    return _from_file(key, stated.value, stated.field) if stated else _asked(key, hint)


def _assumed(key: str, value: Any, note: str) -> Entry:
    return Entry(key, value, f"assumed: {note}")


def readout_of(header: ProtocolHeader) -> str | None:
    """Philips calls a FLAIR just IR, and GE a product sequence RM, for research mode."""
    words = header.words("ScanningSequence", "EchoPulseSequence")
    if words & {"SE", "SPIN"}:
        return "tse"
    if words & {"GR", "GRADIENT"}:
        return "gre"
    return "tse" if words == {"IR"} and header.vendor == "Philips" else None


def is_2d(header: ProtocolHeader) -> bool | None:
    """None if the file does not say."""
    words = header.words("MRAcquisitionType") & {"2D", "3D"}
    return "2D" in words if words else None


def sequence_entries(header: ProtocolHeader) -> list[Entry]:
    """In the order in which they are written."""
    readout = readout_of(header)
    kinds = [name for name in ("ScanningSequence", "EchoPulseSequence") if name in header.fields]
    return [
        _from_file("readout", readout, *kinds) if readout else _asked("readout"),
        _stated("field_t", header.number("MagneticFieldStrength", most=30)),
        *_timing(header, readout),
        *_train(header, readout),
        *_space(header),
        *_oversampling(header),
        *_sampling(header, readout),
    ]


def _time(header: ProtocolHeader, *names: str) -> Stated | None:
    return header.number(*names, most=_LONGEST_MS)


def _inversion(header: ProtocolHeader) -> tuple[Stated | None, bool]:
    """TI if it is stated, and whether there may be an inversion."""
    has_prepulse = "INV" in header.words("PrepulseType")
    ti = _time(header, "InversionTime")
    if has_prepulse and not ti:
        ti = _time(header, "PrepulseDelay")
    words = header.words("ScanningSequence", "ScanOptions")
    is_prepared = "MP" in header.words("SequenceVariant") and readout_of(header) != "tse"
    is_named = "IR" in words or "YES" in header.words("InversionRecovery")
    is_unreadable = bool(header.words("InversionTime") - {"0"})
    return ti, bool(ti or has_prepulse or is_prepared or is_named or is_unreadable)


def _timing(header: ProtocolHeader, readout: str | None) -> Iterator[Entry]:
    """An MPRAGE's RepetitionTime is between shots on Siemens, and excitations on Philips or GE."""
    ti, inverts = _inversion(header)
    repetition = _time(header, "RepetitionTime")
    shot = _time(header, "RepetitionTimePreparation", "RepetitionTimeInversion") or repetition
    excitation = _time(header, "RepetitionTimeExcitation") or repetition
    shortest_ms = max(ti.value if ti else 0, _EXCITATION_MS)
    is_unbroken = readout == "gre" and not inverts and is_2d(header) is False
    if is_unbroken:
        yield Entry("tr_ms", None, "gradient echoes with no pause")
    elif shot and (shot.value > shortest_ms or (readout and not inverts)):
        yield _stated("tr_ms", shot)
    else:
        yield _asked("tr_ms", _unusable(header, "RepetitionTime"))
    if inverts:
        yield _stated("ti_ms", ti, _unusable(header, "InversionTime"))
        if readout == "tse":
            yield Entry("ti_to", "train-start", "DICOM measures TI to the excitation")
        elif readout == "gre" and header.vendor in ("Siemens", "Philips"):
            yield Entry("ti_to", "k-centre", f"as {header.vendor} measures an MPRAGE's TI")
        else:
            yield _asked("ti_to")
    is_pulse = excitation and (is_unbroken or (inverts and excitation.value <= _EXCITATION_MS))
    te = _time(header, "EchoTime")
    hint = f"; TE is {te.value:.4g} ms" if te else ""
    yield _stated("echo_spacing_ms", excitation if readout == "gre" and is_pulse else None, hint)


def _unusable(header: ProtocolHeader, name: str) -> str:
    """Why a time that is there was not taken."""
    if name not in header.fields or _time(header, name) or header.kind != "BIDS sidecar":
        return ""
    return f"; {name} is not one number of seconds up to 60"


def _train(header: ProtocolHeader, readout: str | None) -> Iterator[Entry]:
    length = header.number("TurboFactor", "EchoTrainLength", most=MAX_TRAIN)
    flip = header.number("FlipAngle", most=180)
    contrasts = header.number("Contrasts", most=32)
    if readout != "gre":
        is_later_echo = header.value("EchoNumber") > 0 or header.value("EchoNumbers") > 1
        is_multi_contrast = contrasts.value > 1 if contrasts else is_later_echo
        # Only Siemens's own turbo factor is known to count the echoes of one contrast.
        counts_one_contrast = not is_multi_contrast or header.vendor == "Siemens"
        hint = f"; EchoTrainLength is {length.value:g}" if length else ""
        yield _stated("echoes", length if counts_one_contrast else None, hint)
        if is_multi_contrast:
            yield _stated("contrasts", contrasts)
        if flip and flip.value != 90 and is_2d(header):  # Philips gives the excitation's 90.
            yield _stated("refocusing_deg", flip)
    else:
        inverts = _inversion(header)[1]
        if is_2d(header) is not False and not inverts:
            yield Entry("echoes", 1, "one excitation of each slice in a TR")
        elif is_2d(header) is not False or (inverts and header.vendor != "Siemens"):
            yield _stated("echoes", length if length and length.value > 1 else None)
            if not is_2d(header):
                yield Entry("pack_lines", True, "a train holds that many lines")
        if flip:
            yield _stated("flip_deg", flip)
    order = header.words("RectilinearPhaseEncodeReordering")
    if named := order & {"LINEAR", "CENTRIC"}:
        yield _from_file("view_order", named.pop().lower(), "RectilinearPhaseEncodeReordering")
    else:
        yield _assumed("view_order", "linear", "it may be centric (Philips: low-high) or radial")


def _phase_lines(header: ProtocolHeader) -> Stated | None:
    """The lines of the whole phase axis, before oversampling."""
    lines, share = header.number("AcquisitionMatrixPE"), header.number("PercentPhaseFOV", most=400)
    base, resolution = header.number("BaseResolution"), header.number("PhaseResolution")
    if lines and share and header.vendor == "GE":  # GE states the lines of a square FOV.
        return Stated(lines.value * share.value / 100, f"{lines.field} × {share.field}")
    if not lines and base and share and resolution:
        fields = " × ".join(one.field for one in (base, share, resolution))
        return Stated(base.value * share.value / 100 * resolution.value, fields)
    return lines or header.number("PhaseEncodingSteps")


def _phase_oversampling(header: ProtocolHeader) -> Stated | None:
    if more := header.number("PhaseOversampling", most=2):
        return Stated(1 + more.value, more.field)
    # Siemens's steps are rounded up to whole trains, so only a larger excess is oversampling.
    lines, steps = _phase_lines(header), header.number("PhaseEncodingSteps")
    rounding = header.value("EchoTrainLength", default=1) if is_2d(header) else 1
    rounding *= header.value("ParallelReductionFactorInPlane", default=1)
    if lines and steps and header.vendor == "Siemens" and steps.value > lines.value + rounding:
        return Stated(round(steps.value / lines.value, 3), f"{steps.field} over {lines.field}")
    return None


def _oversampling(header: ProtocolHeader) -> Iterator[Entry]:
    """Siemens counts the oversampled partitions. Philips oversamples them unless told not to."""
    phase, named = _phase_oversampling(header), header.words("OversamplingPhase")
    is_3d = is_2d(header) is False
    is_counted = header.vendor == "Siemens" and header.number("PhaseEncodingStepsOutOfPlane")
    unstated = FILL_IN if "2D" in named and header.vendor != "Siemens" else 1
    along = phase.value if phase else unstated
    if is_3d and not is_counted and ("3D" in named or (header.vendor == "Philips" and not named)):
        yield _asked("oversampling", value=[along, FILL_IN])
    elif phase or along == FILL_IN:
        yield _stated("oversampling", phase)
    elif is_3d and not is_counted and not named:
        yield _assumed("oversampling", [1, 1], _ON_CONSOLE["oversampling"])


def _space(header: ProtocolHeader) -> Iterator[Entry]:
    image, two_d = header.image, is_2d(header)
    thickness = header.number("SliceThickness", most=600)
    spacing, slices = header.number("SpacingBetweenSlices", most=600), header.number("Slices")
    read = header.number("BaseResolution", "FrequencyEncodingSteps")
    phase = _phase_lines(header)
    fov: list[Stated | None] = [None, None]
    if image:
        read = read or Stated(image.pixels[0], image.source)
        phase = phase or Stated(image.pixels[1], f"{image.source}, which may be interpolated")
        slices = Stated(image.slices, image.source) if image.slices else slices
        spacing = spacing or (Stated(image.spacing_mm, image.source) if image.spacing_mm else None)
        read_mm, phase_mm = image.extent_mm
        if abs(read_mm - phase_mm) < 0.5:  # A rectangular FOV may be padded to a square image.
            share = min(header.value("PercentPhaseFOV", default=100), 400) / 100
            read_mm, phase_mm = read_mm / max(share, 1), phase_mm * min(share, 1)
        fov = [Stated(read_mm, image.source), Stated(phase_mm, image.source)]
    matrix = [read, phase]
    if two_d is None:
        yield _asked("matrix", ". In 2D, add slices, slice_mm, slice_gap_mm and concatenations")
        yield _asked("fov_mm")
        return
    if not two_d:
        step, partitions = spacing or thickness, header.number("PhaseEncodingStepsOutOfPlane")
        depth = slices and step and Stated(slices.value * step.value, slices.field)
        acquired_mm = max(one.value for one in (step, thickness) if one) if step else 0
        if depth and not partitions:  # Slices nearer than their thickness are interpolated.
            partitions = Stated(depth.value / acquired_mm, depth.field)
        if partitions and partitions.value * acquired_mm > (depth.value if depth else 0):
            depth = Stated(partitions.value * acquired_mm, partitions.field)
        matrix, fov = [*matrix, partitions], [*fov, depth]
    yield _listed("matrix", matrix, 0)
    yield _listed("fov_mm", fov, 1)
    if image and image.axes:
        yield _from_file("axes", image.axes, image.source)
    elif axes := stated_axes(header):
        fields = ("ImageOrientationPatient", "InPlanePhaseEncodingDirection")
        yield _from_file("axes", axes, *(header.sources[name] for name in fields))
    else:
        yield _assumed(
            "axes", "xyz", "the patient axes of readout, phase and slice; zyx is sagittal"
        )
    if two_d:
        yield from _slicing(header, slices, thickness, spacing)


def _slicing(
    header: ProtocolHeader, slices: Stated | None, thickness: Stated | None, spacing: Stated | None
) -> Iterator[Entry]:
    yield _stated("slices", slices)
    yield _stated("slice_mm", thickness)
    if spacing and thickness:
        gap_mm = round(spacing.value - thickness.value, 2) + 0  # Adding zero turns -0.0 into 0.0.
        yield _from_file("slice_gap_mm", gap_mm, f"{spacing.field} − {thickness.field}")
    else:
        yield _asked("slice_gap_mm")
    yield _stated("concatenations", header.number("Concatenations"))
    if order := header.words("SliceOrder") & {"ASCENDING", "DESCENDING", "INTERLEAVED"}:
        yield _from_file("slice_order", order.pop().lower(), header.sources["SliceOrder"])
    else:
        yield _assumed("slice_order", "interleaved", "it may be ascending or descending")


def _listed(key: str, parts: list[Stated | None], digits: int) -> Entry:
    """A key whose value is a list, with FILL_IN for each part that is not stated."""
    values = [round(float(part.value), digits) if part else FILL_IN for part in parts]
    if FILL_IN in values:
        return _asked(key, value=values)
    return _from_file(key, values, *(part.field for part in parts if part))


def _sampling(header: ProtocolHeader, readout: str | None) -> Iterator[Entry]:
    """Old converters leave an acceleration out, so one that is not stated is asked for."""
    in_plane = header.number("ParallelReductionFactorInPlane", most=16)
    across = header.number("ParallelReductionFactorOutOfPlane", most=16)
    if not in_plane and "NO" in header.words("ParallelAcquisition"):
        in_plane = Stated(1, "ParallelAcquisition")
    if across and across.value > 1 and not is_2d(header):
        yield _listed("acceleration", [in_plane, across], 3)
    else:
        across = None
        yield _stated("acceleration", in_plane)
    if across or not in_plane or in_plane.value > 1:
        if "SEPARATE" in header.words("ReferenceScan"):
            yield _from_file("calibration_lines", 0, header.sources["ReferenceScan"])
        elif header.vendor == "Philips":
            yield Entry("calibration_lines", 0, "SENSE has a reference scan of its own")
        else:
            yield _stated("calibration_lines", header.number("RefLinesPE", most=MAX_MATRIX))
    yield from _partial_fourier(header)
    coverage = header.words("CoverageOfKSpace") & {"FULL", "CYLINDRICAL", "ELLIPSOIDAL"}
    if is_2d(header) is False and coverage:
        shutter = "none" if "FULL" in coverage else "elliptical"
        yield _from_file("shutter", shutter, header.sources["CoverageOfKSpace"])
    elif is_2d(header) is False and readout == "tse":
        yield _asked("shutter")
    averages = header.number("NumberOfAverages", most=64)
    if averages and averages.value % 1:
        yield _asked("averages", f"; the file has {averages.value:g}")
    elif averages:
        yield _stated("averages", averages)
    else:
        yield _assumed("averages", 1, "the file states none, as is usual for one average")


def _partial_fourier(header: ProtocolHeader) -> Iterator[Entry]:
    phase = header.number("PartialFourier", most=1)
    across = header.number("SlicePartialFourier", most=1)
    is_flagged = "PFP" in header.words("ScanOptions") or (
        "YES" in header.words("PartialFourier", "PartialFourierEnabled")
        and "FREQUENCY" not in header.words("PartialFourierDirection")
    )
    # Siemens states its setting "allowed" as 1. It drops the first echoes, which the steps show.
    steps, lines = header.number("PhaseEncodingSteps"), _phase_lines(header)
    is_allowed = is_flagged and header.vendor == "Siemens" and "TurboFactor" not in header.fields
    if is_allowed and (not phase or phase.value == 1) and steps and lines:
        widened = more.value if (more := _phase_oversampling(header)) else 1
        share = round((steps.value + 1) / (lines.value * widened), 3)
        phase = Stated(share, f"{steps.field} of the matrix") if 0.5 <= share < 1 else phase
    if is_flagged and not phase:
        yield _asked("partial_fourier")
    elif across and across.value < 1 and not is_2d(header):
        yield _listed("partial_fourier", [phase or Stated(1, across.field), across], 3)
    elif phase and not across and is_2d(header) is False:
        comment = f"from the file: {phase.field}; assumed: the second, along the partitions"
        yield Entry("partial_fourier", [phase.value, 1], comment)
    elif phase:
        yield _stated("partial_fourier", phase)
