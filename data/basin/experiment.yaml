# An experiment on the basin of convergence.
about: >-
  How far off may the start be? With restarts 0 the iteration follows the slope from the given start, and
  past some angle that leads to another minimum, such as this flat target's mirror pose. See the share of
  flips. With restarts auto, other starts are tried too.
generate: {shape: plane, size: 2}
points: 12
noise: {sigma: 0.5}
sweep:
  restarts: [0, auto]
  start_error: [0, 30, 60, 90, 120, 150, 180]
trials: 300
seed: 0
