description: What lead time does our registration need in our MPRAGE?
sequence: {kind: pulseq, path: mprage.seq}
navigator: {kind: water, duration_ms: 264, recon_ms: 20}
motion: elderly
registration:
  kind: statistical
  latency: {kind: log, path: latencies.csv}
subjects: 10
