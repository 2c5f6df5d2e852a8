"""Time to read a whole-head MPRAGE from a Pulseq file, beside plain PyPulseq.

Usage: python benchmarks/pulseq.py [FILE.seq]. With no file it takes the Pulseq Rocks challenge
MPRAGE from TWIN_TEST_DATA, or else writes an MPRAGE of the same size.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import sys
import tempfile
import time
import warnings
from pathlib import Path

import pypulseq as pp

from sequences.pulseq.settings import PulseqSettings


def write_mprage(path: Path) -> Path:
    sequence = pp.Sequence()
    inversion = pp.make_adiabatic_pulse("hypsec", duration=10e-3, dwell=1e-5, use="inversion")
    excitation = pp.make_block_pulse(0.14, duration=1e-4, use="excitation")
    readout = pp.make_trapezoid("x", flat_area=1000, flat_time=5.12e-3)
    prephaser = pp.make_trapezoid("x", area=-readout.area / 2, duration=1.5e-3)
    adc = pp.make_adc(256, duration=5.12e-3, delay=readout.rise_time)
    partitions = [pp.make_trapezoid("z", area=4 * k, duration=1.5e-3) for k in range(-96, 96)]
    for line in range(-68, 68):
        phase = pp.make_trapezoid("y", area=4 * line, duration=1.5e-3)
        sequence.add_block(inversion)
        sequence.add_block(pp.make_delay(0.5))
        for partition in partitions:
            sequence.add_block(excitation)
            sequence.add_block(prephaser, phase, partition)
            sequence.add_block(readout, adc)
        sequence.add_block(pp.make_delay(0.7))
    sequence.write(str(path))
    return path


def compare(path: Path) -> None:
    start_s = time.process_time()
    protocol = PulseqSettings(path=path).protocol()
    print(f"{path.name}: {protocol.shots} trains of {protocol.echoes}")
    print(f"twin: shots, lines and free time  {time.process_time() - start_s:6.2f} s")

    start_s = time.process_time()
    sequence = pp.Sequence()
    sequence.read(str(path))
    print(f"PyPulseq: read                    {time.process_time() - start_s:6.2f} s")
    sequence.adc_times()
    sequence.evaluate_labels(evolution="adc")
    print(f"PyPulseq: read, times and labels  {time.process_time() - start_s:6.2f} s")


def main() -> None:
    warnings.simplefilter("ignore")
    data = Path(os.environ.get("TWIN_TEST_DATA", ""), "pulseq", "pulseqrocks_mprage_challenge.seq")
    with tempfile.TemporaryDirectory() as folder:
        if sys.argv[1:]:
            compare(Path(sys.argv[1]))
        else:
            compare(data if data.is_file() else write_mprage(Path(folder, "mprage.seq")))


if __name__ == "__main__":
    main()
