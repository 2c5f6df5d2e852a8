description: An MP2RAGE at 3 T, with a FatNav of 4 mm after its second train.
sequence: mp2rage-3t        # TR 5 s; its trains of TI 822 and 2500 ms leave 97 ms between them
navigator:
  kind: fat
  matrix: [44, 64, 64]      # the 176 x 256 x 256 mm of retroMoCoBox's FatNavs
  voxel_mm: [4, 4, 4]
  duration_ms: 370          # assumed
  placement: after-train
motion: elderly
subject: 4                  # the one that `twin run` scans; this one is of middling unrest
registration:
  kind: statistical         # `iterative` renders every navigator
  latency: {kind: fixed, ms: 500}     # assumed: it is back before the next shot's first train
policy: imoco
