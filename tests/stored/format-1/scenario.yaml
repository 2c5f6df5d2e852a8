description: A scenario of format 1.
seed: 7
sequence: {kind: custom, readout: tse, tr_ms: 3000, ti_ms: 1200, ti_to: train-start, echoes: 8, echo_spacing_ms: 5, view_order: linear, shots: 4}
motion: {kind: synthetic, parts: [{kind: step, at_s: 8, shift_mm: [3, 0, 0]}]}
registration: {kind: ideal, latency: {kind: fixed, ms: 275}}
policy: {kind: imoco, threshold_mm: 1.0}
subjects: 2
arms: {corrected: null, uncorrected: {policy: none}}
