description: An MP2RAGE at 7 T, with a FatNav of 2 mm after its second train.
sequence: mp2rage-7t        # TR 6 s, and a train for each of TI 800 and 2700 ms
navigator:
  kind: fat
  matrix: [88, 128, 128]    # the 176 x 256 x 256 mm of retroMoCoBox's FatNavs
  voxel_mm: [2, 2, 2]
  duration_ms: 1150         # assumed
  placement: after-train    # between-trains has 1176.4 ms for navigator and lead time
motion: adult
subject: 4                  # the one that `twin run` scans; this one is of middling unrest
registration:
  kind: statistical         # `iterative` renders every navigator, which is slow at 2 mm
  latency: {kind: fixed, ms: 1000}    # assumed: it is back before the next shot's first train
policy: imoco
