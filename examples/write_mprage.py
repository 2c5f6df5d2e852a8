"""Writes mprage.seq, a small MPRAGE that stands in for a Pulseq file of your own."""

import numpy as np
import pypulseq as pp

READOUT, PHASES, PARTITIONS = 64, 64, 32
FOV_M = (0.24, 0.24, 0.18)
TI_S, TR_S = 0.9, 2.3

system = pp.Opts(max_grad=24, grad_unit="mT/m", max_slew=100, slew_unit="T/m/s")
sequence = pp.Sequence(system)
inversion = pp.make_block_pulse(np.pi, duration=10e-3, use="inversion", system=system)
excitation = pp.make_block_pulse(np.radians(9), duration=0.2e-3, use="excitation", system=system)
readout = pp.make_trapezoid("x", flat_area=READOUT / FOV_M[0], flat_time=3.2e-3, system=system)
adc = pp.make_adc(READOUT, duration=readout.flat_time, delay=readout.rise_time, system=system)


def blips(*areas: float) -> list[object]:
    """A gradient of each area, along x, y and z."""
    pairs = zip("xyz", areas, strict=True)
    return [
        pp.make_trapezoid(axis, area=area, duration=1e-3, system=system) for axis, area in pairs
    ]


for phase in range(PHASES):
    sequence.add_block(inversion)
    sequence.add_block(pp.make_delay(TI_S - 10e-3))
    for partition in range(PARTITIONS):
        ky, kz = (phase - PHASES // 2) / FOV_M[1], (partition - PARTITIONS // 2) / FOV_M[2]
        sequence.add_block(excitation)
        sequence.add_block(*blips(-readout.area / 2, ky, kz))
        sequence.add_block(readout, adc)
        sequence.add_block(*blips(readout.area, -ky, -kz))
    sequence.add_block(pp.make_delay(round((phase + 1) * TR_S - sequence.duration()[0], 5)))

sequence.set_definition("FOV", list(FOV_M))
sequence.write("mprage.seq")
