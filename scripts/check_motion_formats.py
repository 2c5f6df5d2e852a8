"""Checks the readers of motion files against the tools that write them.

A phantom of Gaussian blobs is evaluated in known poses, so no interpolator is shared with the
tools. Each tool estimates the motion, and its file is read back. The script prints the largest
error and fails past 0.02 mm or 0.02 degrees, or if a tool is missing.

It needs 3dvolreg, antsMotionCorr and antsRegistration on the PATH (conda-forge's `afni` and
`ants`), and the Python package nitransforms, which writes MCFLIRT's matrices for the known poses.
Name some of `afni`, `ants` and `fsl` to check only those.

No tool is run for the other formats. They were checked as follows.

fsl parameters      A real file gives FSL's own framewise displacement within 1e-5 mm. Other voxel
                    orders follow FSL's source.
mriqc               A real file gives its own framewise displacement within 1%.
itk text, fmriprep  fMRIPrep's two files for one run give the same rotations within 2e-6.
spm                 SPM's source. A real file loads.
motiondb            Parts of a real record. The signs follow a public reader's source.
afni, padded runs   A real run of afni/qc-demo-repo gives the measures of its own `dfile`.
xpace               Real logs of halirutan/XPaceTools load.
tracsuite           The readers of Deep-MI/head-motion-tools and melanieganz/MoCoProject.
bids                The specification, and the sidecars of one of its examples.
brainvoyager, moco  Others' readers, for the layout. Their axes and signs are assumed.
The rest            Each tool's source: hcp, vnav, eddy, qsiprep, retromocobox and `.mcdat`.
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from scipy.spatial.transform import Rotation

from motion_models.file import MotionFile

TOLERANCE = 0.02
MOVES = [  # x, y, z in mm; then degrees about x, y and z
    (0, 0, 0, 0, 0, 0),
    (2, 0, 0, 0, 0, 0),
    (0, 0, 0, 3, 0, 0),
    (-1, 1, 2, 0, 2, -3),
    (1.5, -2, 1, 5, -4, 6),
]
HEAD_MM = np.array([8, -15, 20])  # Away from the isocentre, so that a wrong centre shows.
# The columns are the voxel axes in RAS+.
STORED_AS = {
    "RAS": np.eye(3),
    "LPS": np.diag([-1.0, -1, 1]),
    "sagittal": np.array([[0.0, 0, -1], [-1, 0, 0], [0, 1, 0]]),
    "oblique": Rotation.from_euler("xz", [20, 8], degrees=True).as_matrix() @ np.diag([-1, 1, 1]),
}
SHAPE, VOXEL_MM = (90, 96, 84), 2.0

Outputs = Iterator[tuple[str, dict[str, Any]]]


def known_poses() -> np.ndarray:
    poses = np.tile(np.eye(4), (len(MOVES), 1, 1))
    poses[:, :3, :3] = Rotation.from_euler("xyz", np.array(MOVES)[:, 3:], degrees=True).as_matrix()
    poses[:, :3, 3] = np.array(MOVES)[:, :3]
    return poses


def write_series(folder: Path, axes: np.ndarray) -> None:
    """Write `series.nii`, and each volume alone."""
    affine = np.eye(4)
    affine[:3, :3] = VOXEL_MM * axes
    centre_mm = HEAD_MM + np.array([4, 3, -5])
    affine[:3, 3] = centre_mm - affine[:3, :3] @ (np.array(SHAPE) - 1) / 2
    points = nib.affines.apply_affine(affine, np.indices(SHAPE).reshape(3, -1).T)
    rng = np.random.default_rng(0)
    blobs = [(HEAD_MM + rng.uniform(-38, 38, 3), rng.uniform(6, 9)) for _ in range(40)]
    volumes = []
    for pose in known_poses():
        at_rest = nib.affines.apply_affine(np.linalg.inv(pose), points)
        signal = sum(np.exp(-((at_rest - at) ** 2).sum(axis=1) / (2 * sd**2)) for at, sd in blobs)
        volumes.append(1000 * np.reshape(signal, SHAPE).astype(np.float32))
    named = {f"{n}.nii": volume for n, volume in enumerate(volumes)}
    for name, voxels in (named | {"series.nii": np.stack(volumes, axis=-1)}).items():
        image = nib.Nifti1Image(voxels, affine)
        image.set_qform(affine, "scanner")
        image.set_sform(affine, "scanner")
        image.to_filename(folder / name)


def run(folder: Path, command: str) -> None:
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)


def afni(folder: Path) -> Outputs:
    run(
        folder,
        "3dvolreg -base 0 -heptic -x_thresh 0.001 -rot_thresh 0.001 -prefix NULL -1Dfile run.1D "
        "-dfile long.1D -1Dmatrix_save run.aff12.1D series.nii",
    )
    image = {"image": folder / "series.nii"}
    yield "3dvolreg .aff12.1D", {"path": folder / "run.aff12.1D", **image}
    yield "3dvolreg -1Dfile", {"path": folder / "run.1D", "format": "afni", **image}
    yield "3dvolreg -dfile", {"path": folder / "long.1D", "format": "afni", **image}
    # As MRIQC writes them, by way of Nipype's normalize_mc_params.
    six = np.loadtxt(folder / "run.1D")[:, [4, 5, 3, 1, 2, 0]] * np.repeat([1, np.pi / 180], 3)
    header = "trans_x trans_y trans_z rot_x rot_y rot_z aqi aor"
    np.savetxt(folder / "qc.tsv", np.pad(six, ((0, 0), (0, 2))), header=header, comments="")
    yield "3dvolreg, as MRIQC", {"path": folder / "qc.tsv", **image}


def ants(folder: Path) -> Outputs:
    for fixed in (True, False):
        run(
            folder,
            f"antsMotionCorr -d 3 -o u{fixed:d} -m Demons[0.nii,series.nii,1,1] -t Rigid[0.1] -e 1 "
            f"-u {fixed:d} -i 60x20 -s 1x1 -f 6x3 --use-histogram-matching 0 --random-seed 1",
        )
        keys = {"path": folder / f"u{fixed:d}MOCOparams.csv", "fixed_reference": fixed}
        yield f"antsMotionCorr -u {fixed:d}", keys
    (folder / "ants").mkdir()
    for n in range(len(MOVES)):
        run(
            folder,
            f"antsRegistration -d 3 -o ants/vol{n}_ -r [0.nii,{n}.nii,1] -t Rigid[0.1] "
            f"-m MeanSquares[0.nii,{n}.nii,1,0] -c [60x20,1e-9,10] -s 1x1 -f 6x3 -u 0",
        )
    yield "antsRegistration .mat", {"path": folder / "ants", "format": "itk"}


def fsl(folder: Path) -> Outputs:
    from nitransforms.io.fsl import FSLLinearTransform

    (folder / "run.mat").mkdir()
    image = nib.load(folder / "0.nii")
    for n, pose in enumerate(known_poses()):
        matrix = FSLLinearTransform.from_ras(pose, moving=image, reference=image)
        (folder / "run.mat" / f"MAT_{n:04}").write_text(matrix.to_string())
    yield "nitransforms' MAT_ files", {"path": folder / "run.mat", "image": folder / "series.nii"}


def errors(keys: dict[str, Any]) -> tuple[float, float]:
    """The largest distance at the head's centre or the isocentre, and the largest angle."""
    wrong = np.linalg.inv(known_poses()) @ MotionFile(**keys, interval_s=2).read().trace.poses
    points = np.array([[*HEAD_MM, 1], [0, 0, 0, 1]]).T
    angles_deg = np.degrees(Rotation.from_matrix(wrong[:, :3, :3]).magnitude())
    return np.linalg.norm(wrong @ points - points, axis=1).max(), angles_deg.max()


def main() -> None:
    tools = {"afni": afni, "ants": ants, "fsl": fsl}
    worst = 0.0
    print(f"{'File':26} {'Image':10} {'mm':>7} {'deg':>7}")
    for stored, axes in STORED_AS.items():
        with tempfile.TemporaryDirectory() as name:
            write_series(Path(name), axes)
            for tool in sys.argv[1:] or tools:
                for label, keys in tools[tool](Path(name)):
                    mm, deg = errors(keys)
                    print(f"{label:26} {stored:10} {mm:7.4f} {deg:7.4f}", flush=True)
                    worst = max(worst, mm, deg)
    if not worst <= TOLERANCE:
        sys.exit(f"An error of {worst:.3g} is past {TOLERANCE}")


if __name__ == "__main__":
    main()
