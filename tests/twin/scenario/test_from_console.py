"""Headers written here as the three vendors and dcm2niix write them."""

import json
from pathlib import Path

import nibabel
import numpy as np
import pytest
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian, MRImageStorage
from typer.testing import CliRunner

import twin
from twin.cli.app import app
from twin.scenario.from_console.scenario_file import scenario_from
from twin.scenario.yaml_loader import load_yaml

AXIAL, SAGITTAL = [1, 0, 0, 0, 1, 0], [0, 1, 0, 0, 0, -1]
PRIVATE = {
    "PatientName": "Secret^Name",
    "SeriesDescription": "Secret\nseed: 7",
    "PatientID": "Secret",
}
FLAIR = {
    "Manufacturer": "Siemens",
    "MagneticFieldStrength": 3,
    "MRAcquisitionType": "2D",
    "ScanningSequence": "SE_IR",
    "RepetitionTime": 9,
    "InversionTime": 2.5,
    "EchoTime": 0.083,
    "EffectiveEchoSpacing": 0.0005,
    "FlipAngle": 150,
    "EchoTrainLength": 17,
    "SliceThickness": 4,
    "SpacingBetweenSlices": 5,
    "BaseResolution": 320,
    "AcquisitionMatrixPE": 217,
    "PhaseEncodingSteps": 221,
    "ImageOrientationPatientDICOM": AXIAL,
    "InPlanePhaseEncodingDirectionDICOM": "ROW",
    **PRIVATE,
}
MPRAGE = {
    "Manufacturer": "Siemens",
    "MagneticFieldStrength": 3,
    "MRAcquisitionType": "3D",
    "ScanningSequence": "GR\\IR",
    "RepetitionTime": 2.3,
    "InversionTime": 0.9,
    "SliceThickness": 1,
    "ParallelReductionFactorInPlane": 2,
    "RefLinesPE": 24,
    "ImageOrientationPatientDICOM": SAGITTAL,
    "InPlanePhaseEncodingDirectionDICOM": "ROW",
}
CLASSIC = {
    "Modality": "MR",
    "MagneticFieldStrength": 3,
    "MRAcquisitionType": "2D",
    "RepetitionTime": 9000,
    "InversionTime": 2500,
    "EchoTrainLength": 17,
    "SliceThickness": 4,
    "SpacingBetweenSlices": 5,
    "Rows": 512,
    "Columns": 512,
    "PixelSpacing": [0.46875, 0.46875],
    "PercentPhaseFieldOfView": 75,
    "ImageOrientationPatient": AXIAL,
    "InPlanePhaseEncodingDirection": "ROW",
    **PRIVATE | {"SeriesDescription": "Secret"},
}
ASCCONV = b"""\x00\x01<XProtocol> lContrasts = 9
### ASCCONV BEGIN object=MrProtDataImpl ###
tProtocolName\t = \t""Secret""
sSliceArray.lSize\t = \t30
sSliceArray.lConc\t = \t2
sSliceArray.ucMode\t = \t0x2
sKSpace.ucPhasePartialFourier\t = \t16
sKSpace.dPhaseOversamplingForDialog\t = \t0.25
sFastImaging.lTurboFactor\t = \t17
sPat.lAccelFactPE\t = \t2
sPat.lRefLinesPE\t = \t30
sPat.ucRefScanMode\t = \t2
lContrasts\t = \t1
lTotalScanTimeSec\t = \t182
### ASCCONV END ###
"""


def sidecar(folder, fields, shape=None, voxel_mm=(1, 1, 1)):
    path = folder / "sub-Secret_FLAIR.json"
    path.write_text(json.dumps({k: v for k, v in fields.items() if v is not None}))
    if shape:
        header = nibabel.Nifti1Image(np.zeros((1, 1, 1), np.uint8), np.diag([*voxel_mm, 1])).header
        header.set_data_shape(shape)
        path.with_suffix(".nii").write_bytes(header.binaryblock + bytes(4))
    return path


def item(private=(), **fields):
    dataset = Dataset()
    dataset.update(fields)
    for creator, group, offset, vr, value in private:
        dataset.private_block(group, creator, create=True).add_new(offset, vr, value)
    return dataset


def dicom(folder, private=(), syntax=ExplicitVRLittleEndian, **fields):
    dataset = item(private, SOPClassUID=MRImageStorage, SOPInstanceUID="1.2.3", **fields)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(folder / "IM0001", enforce_file_format=True)
    return folder / "IM0001"


def read(path):
    """The sequence's keys, and which are open."""
    scenario = scenario_from(path)
    assert "Secret" not in scenario.text
    keys = load_yaml(scenario.text, "written").value
    assert "seed" not in keys
    return keys["sequence"], set(scenario.questions)


def protocol(keys, **answers):
    return twin.load({"sequence": keys | answers}).sequence.protocol()


def test_a_flairs_sidecar_and_the_answers_give_its_consoles_time(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = sidecar(tmp_path, FLAIR, (310, 320, 30), (0.6875, 0.6875, 5))
    said = CliRunner().invoke(app, ["init", "--from", str(path)]).stdout
    assert "echo_spacing_ms: the echo spacing" in said
    assert "tr_ms: 9000 " in (text := Path("protocol.yaml").read_text(encoding="utf-8"))
    assert "# from the file: RepetitionTime" in text
    needs = "needs echo_spacing_ms, concatenations, acceleration, calibration_lines; replace each"
    with pytest.raises(twin.InputError, match=needs):
        twin.load("protocol.yaml")
    keys, _ = read(path)
    assert (keys["matrix"], keys["fov_mm"], keys["axes"]) == ([320, 217], [220, 213.1], "yxz")
    answers = {"echo_spacing_ms": 8.28, "concatenations": 2, "acceleration": 1}
    played = protocol(keys, calibration_lines=0, **answers)
    assert (played.nominal_us, played.slices.spacing_mm, played.slices.ti_us) == (252e6, 5, 2.5e6)
    refused = CliRunner().invoke(app, ["init", "--from", str(path), "--out", str(path), "--force"])
    assert (refused.exit_code, json.loads(path.read_text())["EchoTime"]) == (2, 0.083)


def test_with_no_image_beside_it_the_geometry_is_asked_for(tmp_path):
    keys, questions = read(sidecar(tmp_path, FLAIR))
    assert keys["matrix"] == [320, 217]
    assert {"fov_mm", "slices"} < questions


@pytest.mark.parametrize(
    ("orientation", "phase", "axes"),
    [(AXIAL, "ROW", "yxz"), (AXIAL, "COL", "xyz"), (SAGITTAL, "ROW", "zyx")],
)
def test_the_sidecar_alone_gives_the_axes(tmp_path, orientation, phase, axes):
    fields = {
        "ImageOrientationPatientDICOM": orientation,
        "InPlanePhaseEncodingDirectionDICOM": phase,
    }
    assert read(sidecar(tmp_path, FLAIR | fields))[0]["axes"] == axes


def test_a_sagittal_image_that_was_reordered_keeps_its_partitions(tmp_path):
    keys, questions = read(sidecar(tmp_path, MPRAGE, (176, 240, 256)))
    assert (keys["matrix"], keys["axes"], questions) == (
        [256, 240, 176],
        "zyx",
        {"echo_spacing_ms"},
    )
    assert protocol(keys, echo_spacing_ms=7).lines.shape == (120 + 12, 176, 2)


@pytest.mark.parametrize("vendor", ["Philips", "GE"])
def test_a_repetition_time_under_ti_is_the_echo_spacing(tmp_path, vendor):
    fields = MPRAGE | {"Manufacturer": vendor, "RepetitionTime": 0.0081}
    keys, questions = read(sidecar(tmp_path, fields, (176, 240, 256)))
    assert keys["echo_spacing_ms"] == 8.1
    assert {"tr_ms", "echoes"} < questions
    assert read(sidecar(tmp_path, fields | {"RepetitionTimePreparation": 3}))[0]["tr_ms"] == 3000


@pytest.mark.parametrize("value", [None, 2500, True, "soon", [1, 2], -1, float("nan")])
@pytest.mark.parametrize(
    ("field", "key"), [("RepetitionTime", "tr_ms"), ("InversionTime", "ti_ms")]
)
def test_a_time_that_is_missing_or_unusable_is_asked_for(tmp_path, field, key, value):
    assert key in read(sidecar(tmp_path, FLAIR | {field: value}))[1]


def test_the_lines_that_a_space_drops_are_its_partial_fourier(tmp_path):
    space = {"MRAcquisitionType": "3D", "ScanOptions": "IR\\PFP", "PartialFourier": 1}
    steps = {"AcquisitionMatrixPE": 240, "PhaseEncodingSteps": 179}
    keys, questions = read(sidecar(tmp_path, FLAIR | space | steps))
    assert keys["partial_fourier"] == [0.75, 1]
    assert "shutter" in questions


@pytest.mark.parametrize("syntax", [ExplicitVRLittleEndian, ImplicitVRLittleEndian])
def test_classic_siemens_has_the_consoles_protocol(tmp_path, syntax):
    fields = CLASSIC | {"Manufacturer": "SIEMENS", "ScanningSequence": ["SE", "IR"]}
    private = [("SIEMENS CSA HEADER", 0x29, 0x20, "OB", ASCCONV)]
    path = dicom(tmp_path, private, syntax, AcquisitionMatrix=[0, 320, 240, 0], **fields)
    keys, questions = read(path)
    assert (questions, keys["slice_order"]) == ({"echo_spacing_ms"}, "descending")
    played = protocol(keys, echo_spacing_ms=9)
    # 300 lines: 150 and 15 more for reference are 10 trains, and a dummy, in each concatenation.
    assert (played.matrix, played.fov_mm) == ((320, 300, 30), (240, 225, 150))
    assert played.nominal_us == 2 * 11 * 9e6
    assert "took 182 s" in scenario_from(path).notes[0]


def test_classic_ge_states_the_lines_of_a_square_fov(tmp_path):
    private = [("GEMS_RELA_01", 0x21, 0x4F, "SS", 28), ("GEMS_PARM_01", 0x43, 0x83, "DS", [0.5, 1])]
    fields = CLASSIC | {"Manufacturer": "GE MEDICAL SYSTEMS", "ScanningSequence": ["SE", "IR"]}
    path = dicom(
        tmp_path, private, AcquisitionMatrix=[0, 320, 256, 0], NumberOfAverages=1.5, **fields
    )
    keys, questions = read(path)
    assert (keys["matrix"], keys["fov_mm"]) == ([320, 192], [240, 180])
    assert (keys["slices"], keys["acceleration"]) == (28, 2)
    assert questions == {"echo_spacing_ms", "concatenations", "calibration_lines", "averages"}


def test_classic_philips_has_a_sense_factor_that_is_no_whole_number(tmp_path):
    private = [
        ("Philips Imaging DD 001", 0x2001, 0x18, "SL", 26),
        (
            "Philips MR Imaging DD 005",
            0x2005,
            0x0F,
            "SQ",
            [item(ParallelReductionFactorInPlane=1.5)],
        ),
    ]
    fields = CLASSIC | {"Manufacturer": "Philips Medical Systems", "ScanningSequence": "IR"}
    keys, _ = read(dicom(tmp_path, private, AcquisitionMatrix=[0, 320, 204, 0], **fields))
    played = protocol(keys, echo_spacing_ms=9, concatenations=2)
    assert (played.slices.count, played.one_slice.carries_line.sum()) == (26, 204 / 1.5)


def test_an_enhanced_siemens_file_counts_places_and_not_frames(tmp_path):
    shared = item(
        [
            (
                "SIEMENS MR SDS 01",
                0x21,
                0xFE,
                "SQ",
                [item([("SIEMENS MR SDS 01", 0x21, 0x19, "OB", ASCCONV)])],
            )
        ],
        MRTimingAndRelatedParametersSequence=[item(RepetitionTime=9000)],
        MRModifierSequence=[item(InversionRecovery="YES", InversionTimes=[2500])],
        MRFOVGeometrySequence=[
            item(
                InPlanePhaseEncodingDirection="COLUMN",
                MRAcquisitionFrequencyEncodingSteps=256,
                MRAcquisitionPhaseEncodingStepsInPlane=192,
            )
        ],
    )
    frames = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=[0, 0, 6 * (frame // 2)])],
            PlaneOrientationSequence=[item(ImageOrientationPatient=AXIAL)],
            PixelMeasuresSequence=[item(SliceThickness=5, PixelSpacing=[0.5, 1])],
        )
        for frame in range(8)
    ]
    path = dicom(
        tmp_path,
        Manufacturer="Siemens Healthineers",
        MRAcquisitionType="2D",
        EchoPulseSequence="SPIN",
        Rows=384,
        Columns=256,
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=frames,
    )
    keys, _ = read(path)
    assert (keys["tr_ms"], keys["ti_ms"], keys["concatenations"]) == (9000, 2500, 2)
    assert (keys["slices"], keys["slice_gap_mm"], keys["fov_mm"]) == (4, 1, [256, 192])


def test_a_real_enhanced_philips_mprage_lasts_as_its_header_says():
    """nibabel's own sample. Its header has 131 shots in 333.4 s, and 225 echoes for 176 slices."""
    path = Path(nibabel.__file__).parent / "nicom/tests/data/philips_mprage.dcm.gz"
    keys, questions = read(path)
    assert questions == {"tr_ms", "oversampling"}
    assert (keys["ti_ms"], keys["echo_spacing_ms"], keys["axes"]) == (1100, 7.5693, "zyx")
    played = protocol(keys, tr_ms=333_390 / 131, oversampling=[1, 225 / 176])
    assert played.nominal_us == pytest.approx(333.39e6, rel=0.02)


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("a.json", "{", "not JSON"),
        ("a.json", "[1]", "one JSON object"),
        ("a.json", '{"Name": "a data set"}', "nothing of an MR protocol"),
        ("a.json", json.dumps(FLAIR | {"ScanningSequence": "EP"}), "echo-planar"),
        ("a.json", json.dumps(MPRAGE | {"ProtocolName": "t1_mp2rage"}), "two trains"),
        ("a.dcm", "text", "neither a whole DICOM file"),
        ("a.nii.gz", "", "a.json does not lie beside it"),
    ],
    ids=range(7),
)
def test_other_files_are_refused(tmp_path, name, content, reason):
    (tmp_path / name).write_text(content)
    with pytest.raises(twin.InputError, match=reason):
        scenario_from(tmp_path / name)
