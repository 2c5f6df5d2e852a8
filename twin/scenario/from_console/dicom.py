"""One DICOM file of a series: classic or enhanced, with the private fields of three vendors."""

import gzip
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from sequences.protocol import MAX_CONTRASTS
from twin.errors import InputError
from twin.scenario.from_console.header import (
    ImageGeometry,
    ProtocolHeader,
    Stated,
    numbers_in,
    stated_axes,
)
from twin.scenario.from_console.sequence_type import put_named_kind, readout_of

_GROUPS = ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence")
_OF_PROTOCOL = (0x0008, 0x0018, 0x0020, 0x0028)
_PHILIPS_PARAMETERS = ("Philips MR Imaging DD 005", 0x2005, 0x0F)
_BIDS_NAMES = {
    "PercentPhaseFieldOfView": "PercentPhaseFOV",
    "NumberOfPhaseEncodingSteps": "PhaseEncodingSteps",
    "MRAcquisitionFrequencyEncodingSteps": "FrequencyEncodingSteps",
    "MRAcquisitionPhaseEncodingStepsInPlane": "AcquisitionMatrixPE",
    "MRAcquisitionPhaseEncodingStepsOutOfPlane": "PhaseEncodingStepsOutOfPlane",
    "InversionTimes": "InversionTime",
    "EffectiveEchoTime": "EchoTime",
}
_PRIVATE = {
    "Slices": [("Philips Imaging DD 001", 0x2001, 0x18), ("GEMS_RELA_01", 0x0021, 0x4F)],
    "Contrasts": [("Philips Imaging DD 001", 0x2001, 0x14), ("GEMS_ACQU_01", 0x0019, 0x7E)],
    "NumberOfTemporalPositions": [("Philips Imaging DD 001", 0x2001, 0x81)],
    "PrepulseDelay": [("Philips Imaging DD 001", 0x2001, 0x1B)],
    "PrepulseType": [("Philips Imaging DD 001", 0x2001, 0x1C)],
    "AcquisitionDuration": [("Philips MR Imaging DD 001", 0x2005, 0x33)],
    "DurationMicroseconds": [("GEMS_ACQU_01", 0x0019, 0x5A)],
    "EPIFactor": [("Philips Imaging DD 001", 0x2001, 0x13)],
    "PulseSequenceName": [("GEMS_ACQU_01", 0x0019, 0x9C), ("Philips Imaging DD 001", 0x2001, 0x20)],
    "Slabs": [("GEMS_RELA_01", 0x0021, 0x56)],
    "PhaseEncodingStepsOutOfPlane": [("GEMS_RELA_01", 0x0021, 0x57)],
    "ParallelAcquisitionTechnique": [("GEMS_PARM_01", 0x0043, 0x84)],
    "MultibandAccelerationFactor": [("GEMS_PARM_01", 0x0043, 0xB6)],
    "CompressedSensingFactor": [("GEMS_PARM_01", 0x0043, 0xB7)],
    "AccelerationText": [("SIEMENS MR HEADER", 0x0051, 0x11), ("SIEMENS MR SDS 01", 0x0021, 0x09)],
    "SampledFractions": [("GEMS_PARM_01", 0x0043, 0x83)],
}
_ASCCONV = {
    "sSliceArray.lSize": "Slabs",
    "sGroupArray.lSize": "SliceGroups",
    "sSliceArray.lConc": "Concatenations",
    "sKSpace.lBaseResolution": "BaseResolution",
    "sKSpace.dPhaseResolution": "PhaseResolution",
    "sKSpace.lPartitions": "PhaseEncodingStepsOutOfPlane",
    "sKSpace.lImagesPerSlab": "ImagesPerSlab",
    "sKSpace.dPhaseOversamplingForDialog": "PhaseOversampling",
    "sFastImaging.lTurboFactor": "TurboFactor",
    "sPat.lAccelFactPE": "ParallelReductionFactorInPlane",
    "sPat.lAccelFact3D": "ParallelReductionFactorOutOfPlane",
    "sPat.lRefLinesPE": "RefLinesPE",
    "sSliceAcceleration.lMultiBandFactor": "MultibandAccelerationFactor",
    "lAverages": "NumberOfAverages",
    "dAveragesDouble": "AveragesDouble",
    "lContrasts": "Contrasts",
    "lInvContrasts": "Inversions",
    "lTotalScanTimeSec": "AcquisitionDuration",
}
_ASCCONV_LISTS = {
    "EchoTime": ("alTE", "Contrasts", 1000),
    "InversionTime": ("alTI", "Inversions", 1000),
    "FlipAngle": ("adFlipAngleDegree", "Inversions", 1),
}
_OF_AN_ECHO = [0x0020000E, 0x00180081, 0x00180086]
"""The tags of SeriesInstanceUID, EchoTime and EchoNumbers."""
_MOST_FILES = 10_000
_SPARSE_MODE = 256
_EIGHTHS = {1: 4 / 8, 2: 5 / 8, 4: 6 / 8, 8: 7 / 8, 16: 1, 32: 1}
_ASCCONV_CODES: dict[str, tuple[str, dict[int, Any]]] = {
    "sSliceArray.ucMode": ("SliceOrder", {1: "ascending", 2: "descending", 4: "interleaved"}),
    "sKSpace.ucPhasePartialFourier": ("PartialFourier", _EIGHTHS),
    "sKSpace.ucSlicePartialFourier": ("SlicePartialFourier", _EIGHTHS),
    "sPat.ucRefScanMode": ("ReferenceScan", {2: "integrated", 4: "separate", 8: "separate"}),
    "sKSpace.ucTrajectory": ("GeometryOfKSpaceTraversal", {2: "radial", 4: "spiral", 8: "blade"}),
    "sKSpace.ucEnableEllipticalScanning": ("CoverageOfKSpace", {0: "full", 1: "cylindrical"}),
}


def read_dicom(path: Path) -> ProtocolHeader:
    """Raises InputError for a file that is not DICOM. The pixels are never read."""
    from pydicom import dcmread

    header = ProtocolHeader("DICOM file")
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file,
        ):
            _fill(header, dataset := dcmread(file, stop_before_pixels=True))
    except Exception:  # A damaged file raises nearly any error, which may quote the header.
        raise InputError(
            f"{path} is neither a whole DICOM file nor a BIDS sidecar (.json); name one image of "
            "the series, or export it again"
        ) from None
    put_named_kind(header, path.name)
    if readout_of(header)[0] == "gre" and not header.series.get("EchoTime"):
        _put_echoes_of_series(header, path, dataset.get("SeriesInstanceUID"))
    return header


def _put_echoes_of_series(header: ProtocolHeader, path: Path, series: str | None) -> None:
    """A classic file of Philips or GE has only its own TE, and its series' files the rest."""
    from pydicom import dcmread

    found: dict[int, Stated] = {}
    wanted = header.value("Contrasts", default=1) if series else 1
    for other in islice(path.parent.iterdir(), _MOST_FILES if wanted > 1 else 0):
        # A file that is no DICOM raises nearly any error, and is not the one that was asked for.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            tags = dcmread(other, specific_tags=_OF_AN_ECHO) if other.is_file() else None
            if tags and tags.SeriesInstanceUID == series and tags.EchoTime > 0:
                found[int(tags.EchoNumbers)] = Stated(float(tags.EchoTime), "EchoTime")
        if len(found) >= wanted:
            break
    header.series["EchoTime"] = found


def _fill(header: ProtocolHeader, dataset: Any) -> None:
    """Later fields replace earlier ones: private, classic, enhanced, and Siemens's protocol."""
    parts = [dataset, *_functional_groups(dataset)]
    private = _private(dataset, *_PHILIPS_PARAMETERS)
    for part in [*(private.value[:1] if private and private.VR == "SQ" else ()), *parts]:
        for element in _in_groups(part, *_OF_PROTOCOL):
            if element.keyword and element.VR != "SQ":
                name = _BIDS_NAMES.get(element.keyword, element.keyword)
                header.put(name, element.value, element.keyword)
    for name, places in _PRIVATE.items():
        for element in filter(None, (_private(dataset, *place) for place in places)):
            if name not in header.fields:
                header.put(name, element.value, str(element.tag))
    if len(sizes := [n for n in numbers_in(header.fields.get("AcquisitionMatrix")) if n]) == 2:
        header.put("FrequencyEncodingSteps", sizes[0], "AcquisitionMatrix")
        header.put("AcquisitionMatrixPE", sizes[1], "AcquisitionMatrix")
    header.put("FrameTypes", _frame_types(dataset))
    if len(tes_ms := _frame_tes_ms(dataset)) > 1:
        header.put_series("EchoTime", tes_ms, "EffectiveEchoTime")
        header.put("Contrasts", header.value("Contrasts") or len(tes_ms), "EffectiveEchoTime")
    header.put_lists()
    _decode_private(header)
    _put_siemens_protocol(header, parts)
    header.image = _geometry(header, dataset)


def _decode_private(header: ProtocolHeader) -> None:
    """GE's lists start with their factor, and Siemens writes its own as in "p2 s3"."""
    for name in ("MultibandAccelerationFactor", "CompressedSensingFactor"):
        if first := re.search(r"\d+\.?\d*", header.text(name)):
            header.put(name, first[0], header.sources[name])
    if slices := re.search(r"s(\d+)", header.text("AccelerationText")):
        header.put("MultibandAccelerationFactor", slices[1])
    fractions = numbers_in(header.fields.get("SampledFractions"))
    for side, fraction in zip(("InPlane", "OutOfPlane"), fractions, strict=False):
        if 0 < fraction <= 1:
            source = header.sources["SampledFractions"]
            header.put(f"ParallelReductionFactor{side}", round(1 / fraction, 2), source)
    if duration := header.number("DurationMicroseconds", most=1e11):
        header.put("AcquisitionDuration", duration.value / 1e6, duration.field)


def _functional_groups(dataset: Any) -> Iterator[Any]:
    """The items of an enhanced file's shared groups, and of its first frame's."""
    for name in _GROUPS:
        for group in dataset.get(name, [])[:1]:
            for element in group:
                if element.VR == "SQ" and not element.tag.is_private:
                    yield from element.value[:1]


def _frame_types(dataset: Any) -> list[str]:
    """The sorts of image that an enhanced file holds, in any frame."""
    frames = dataset.get(_GROUPS[1], [])
    kinds = (kind for frame in frames for kind in frame.get("MRImageFrameTypeSequence", []))
    return sorted({str(kind.get("FrameType")) for kind in kinds})


def _frame_tes_ms(dataset: Any) -> list[float]:
    """The TEs of an enhanced file's frames. A derived frame states 0."""
    echoes = (
        one for frame in dataset.get(_GROUPS[1], []) for one in frame.get("MREchoSequence", [])
    )
    return sorted({te for one in echoes for te in numbers_in(one.get("EffectiveEchoTime")) if te})


def _in_groups(dataset: Any, *groups: int) -> Iterator[Any]:
    """No other element is decoded: neither the patient's, nor a private one that may be damaged."""
    return (dataset[tag] for tag in sorted(dataset.keys()) if tag.group in groups)


def _private(dataset: Any, creator: str, group: int, offset: int) -> Any:
    try:
        return dataset.private_block(group, creator)[offset]
    except KeyError:
        return None


def _put_siemens_protocol(header: ProtocolHeader, parts: list[Any]) -> None:
    """The console's values lie as text in a private field. One that is 0 is left out."""
    holders = [parts[0], *parts[0].get(_GROUPS[0], [])[:1]]
    values = (
        inner.value
        for holder in holders
        for element in _in_groups(holder, 0x0021, 0x0029)
        for inner in (element.value[0] if element.VR == "SQ" and element.value else [element])
    )
    text = next((v for v in values if isinstance(v, bytes) and b"### ASCCONV BEGIN" in v), b"")
    text = text.partition(b"### ASCCONV BEGIN")[2].partition(b"### ASCCONV END")[0]
    lines = re.findall(
        r"^([\w.\[\]]+)\s*=\s*(0x[0-9a-f]+|\d+\.?\d*)\s", text.decode("latin-1"), re.M
    )
    protocol = {name: int(text, 16) if "x" in text else float(text) for name, text in lines}
    if not protocol:
        return
    header.has_console_protocol = True
    protocol.setdefault("sKSpace.ucEnableEllipticalScanning", 0)
    for key, name in _ASCCONV.items():
        header.put(name, protocol.get(key), key)
    _put_siemens_lists(header, protocol)
    for key, (name, meanings) in _ASCCONV_CODES.items():
        header.put(name, meanings.get(int(protocol.get(key, -1))), key)
    if (layers := protocol.get("sFastImaging.lSliceTurboFactor", 1)) > 1:
        source = "sFastImaging.lTurboFactor × lSliceTurboFactor"
        header.put("TurboFactor", layers * header.value("TurboFactor"), source)
    header.put("NumberOfTemporalPositions", protocol.get("lRepetitions", 0) + 1, "lRepetitions")
    total = protocol.get("sPat.dTotalAccelFact", 0)
    parallel = protocol.get("sPat.lAccelFactPE", 1) * protocol.get("sPat.lAccelFact3D", 1)
    if total > parallel and protocol.get("sPat.ucPATMode", _SPARSE_MODE) == _SPARSE_MODE:
        header.put("CompressedSensingFactor", total, "sPat.dTotalAccelFact")
    count = "ImagesPerSlab" if "3D" in header.words("MRAcquisitionType") else "Slabs"
    if slices := header.number(count):
        header.put("Slices", slices.value, slices.field)


def _put_siemens_lists(header: ProtocolHeader, protocol: dict[str, float]) -> None:
    """Siemens's lists of TEs, TIs and angles keep stale entries beyond those that are counted.

    The VB software does not count TIs, and lists a second one only in an MP2RAGE.
    """
    is_gre = readout_of(header)[0] == "gre"
    if is_gre and "lInvContrasts" not in protocol and header.mentions("tfl", "SequenceName"):
        header.put("Inversions", 2 if "alTI[1]" in protocol else 1, "alTI")
    for name, (key, counter, per_unit) in _ASCCONV_LISTS.items():
        count = min(round(header.value(counter, default=1)), MAX_CONTRASTS) * is_gre
        values = [protocol.get(f"{key}[{index}]", 0) / per_unit for index in range(count)]
        header.put_series(name, values, key)


def _geometry(header: ProtocolHeader, dataset: Any) -> ImageGeometry | None:
    rows, columns = round(header.value("Rows")), round(header.value("Columns"))
    pixel_mm = numbers_in(header.fields.get("PixelSpacing"))
    if not (rows and columns and len(pixel_mm) == 2 and min(pixel_mm) > 0):
        return None
    read, phase = (1, 0) if "ROW" in header.words("InPlanePhaseEncodingDirection") else (0, 1)
    pixels, extent_mm = (columns, rows), (columns * pixel_mm[1], rows * pixel_mm[0])
    # Frames are slices times echoes, image types and so on, so their places are counted.
    places = {
        tuple(np.round(numbers_in(position.get("ImagePositionPatient")), 2))
        for frame in dataset.get(_GROUPS[1], [])
        for position in frame.get("PlanePositionSequence", [])
    }
    spacing_mm = None
    if len(stack := np.array([place for place in places if len(place) == 3])) > 1:
        spacing_mm = float(np.linalg.norm(np.ptp(stack, axis=0))) / (len(stack) - 1)
    return ImageGeometry(
        axes=stated_axes(header),
        pixels=(pixels[read], pixels[phase]),
        extent_mm=(extent_mm[read], extent_mm[phase]),
        slices=len(stack) if spacing_mm else None,
        spacing_mm=spacing_mm,
        source="the image's geometry",
    )
