# An experiment on averaging: error falls as 1/√n, and a bias does not.
about: >-
  Noise in one direction cancels noise in the other, so four times the measurements halve the error. A bias
  is the same in every measurement: once the noise has been averaged away, it is all that is left.
generate: {shape: cloud, size: 2}
noise: {sigma: 1}
sweep:
  bias: [0, 0.5]
  repeats: [1, 4, 16, 64, 256]
trials: 2000
seed: 0
