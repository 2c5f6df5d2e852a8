"""The kept k-space as an ISMRMRD file, with the truth that a reconstruction can be tested on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sequences.signals import to_centre_us
from twin.acquisition.encoding import Samples
from twin.imaging.lines import Lines
from twin.imaging.plan import ImagePlan

_LPS_FROM_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_HZ_PER_TESLA = 42_577_478


@dataclass(frozen=True, eq=False)
class RawData:
    """One scan's samples as (coils, lines, readout), with noise."""

    plan: ImagePlan
    lines: Lines
    samples: Samples

    def write(self, path: Path) -> None:
        """Write the lines in the order in which they were acquired."""
        import ismrmrd

        plan, lines, sampling = self.plan, self.lines, self.plan.sampling
        order = np.argsort(lines.time_us, kind="stable")
        acquisitions = [self._acquisition(*numbered) for numbered in enumerate(order.tolist())]
        acquisitions[0].set_flag(ismrmrd.ACQ_FIRST_IN_SLICE)
        acquisitions[-1].set_flag(ismrmrd.ACQ_LAST_IN_SLICE)
        acquisitions[-1].set_flag(ismrmrd.ACQ_LAST_IN_MEASUREMENT)
        with ismrmrd.File(str(path), "w") as file:
            file["dataset"].header = self._header()
            file["dataset"].acquisitions = acquisitions
        maps = plan.coils.maps(sampling.grid.axes_mm, lines.mean(lines.fov))
        phase, partition, readout = np.add(sampling.layout, 1)
        with ismrmrd.Dataset(str(path)) as dataset:
            dataset.append_array("csm", maps.transpose(0, partition, phase, readout).copy())
            for name, poses in (("true_pose", lines.head), ("estimated_pose", lines.estimate)):
                dataset.append_array(name, _LPS_FROM_RAS @ poses[order] @ _LPS_FROM_RAS)

    def _acquisition(self, number: int, line: int) -> Any:
        import ismrmrd

        sampling = self.plan.sampling
        fov = (_LPS_FROM_RAS @ self.lines.fov[line])[:3].T.tolist()
        time_ms, rest_us = divmod(int(self.lines.time_us[line]), 1000)
        acquisition = ismrmrd.Acquisition.from_array(
            self.samples[:, line],
            scan_counter=number,
            acquisition_time_stamp=time_ms,
            center_sample=self.samples.shape[2] // 2,
            position=tuple(fov[3]),
            read_dir=tuple(fov[sampling.readout_axis]),
            phase_dir=tuple(fov[sampling.line_axes[0]]),
            slice_dir=tuple(fov[sampling.line_axes[1]]),
        )
        counters = acquisition.idx
        counters.kspace_encode_step_1, counters.kspace_encode_step_2 = sampling.lines[line].tolist()
        counters.user[:2] = int(sampling.shot[line]), int(sampling.echo[line])
        acquisition.user_int[0] = rest_us
        return acquisition

    def _header(self) -> Any:
        from ismrmrd import xsd

        protocol, sampling = self.plan.protocol, self.plan.sampling
        axes = [sampling.readout_axis, *sampling.line_axes]
        x, y, z = (sampling.grid.shape[axis] for axis in axes)
        size_mm = dict(zip("xyz", sampling.grid.size_mm[axes].tolist(), strict=True))
        space = xsd.encodingSpaceType(
            matrixSize=xsd.matrixSizeType(x=x, y=y, z=z),
            fieldOfView_mm=xsd.fieldOfViewMm(**size_mm),
        )
        limits = {
            f"kspace_encoding_step_{step}": xsd.limitType(
                minimum=int(indices.min()), maximum=int(indices.max()), center=count // 2
            )
            for step, (indices, count) in enumerate(zip(sampling.lines.T, (y, z), strict=True), 1)
        }
        encoding = xsd.encodingType(
            encodedSpace=space,
            reconSpace=space,
            encodingLimits=xsd.encodingLimitsType(**limits),
            trajectory=xsd.trajectoryType.CARTESIAN,
        )
        field_t = protocol.contrast.field_t
        # Consoles measure an MPRAGE's TI to the centre of k-space.
        in_train_us = to_centre_us(protocol) if protocol.contrast.readout == "gre" else 0
        return xsd.ismrmrdHeader(
            acquisitionSystemInformation=xsd.acquisitionSystemInformationType(
                systemFieldStrength_T=field_t, receiverChannels=len(self.samples)
            ),
            experimentalConditions=xsd.experimentalConditionsType(
                H1resonanceFrequency_Hz=_HZ_PER_TESLA * field_t
            ),
            encoding=[encoding],
            sequenceParameters=xsd.sequenceParametersType(
                TR=[protocol.tr_us / 1000],
                TI=[] if protocol.ti_us is None else [(protocol.ti_us + in_train_us) / 1000],
                echo_spacing=[protocol.echo_spacing_us / 1000],
            ),
        )
