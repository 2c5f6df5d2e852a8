description: A 3 T FLAIR of a volunteer who nods on instruction.
sequence: flair-3t          # the timing of OpenNeuro ds004332
motion: nodding
registration: iterative
policy: imoco
