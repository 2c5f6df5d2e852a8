description: A scenario of format 3.
seed: 7
sequence: {kind: custom, readout: tse, tr_ms: 3000, ti_ms: 1200, ti_to: train-start, echoes: 8, echo_spacing_ms: 5, view_order: linear, shots: 12}
motion: child
registration: {kind: ideal, latency: {kind: lognormal, median_ms: 200, sigma: 0.3}}
policy: {kind: imoco, threshold_mm: 1.0}
subjects: 4
arms: {corrected: null, uncorrected: {policy: none}}
