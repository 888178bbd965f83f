# An experiment on how many views a calibration needs.
about: >-
  The errors of the focal length and of the centre fall as views are added, and quickly at first. Tilt
  matters more than count: three well-tilted views fix the focal length better than forty that are nearly
  face on.
generate: {camera: {size: [1280, 720], f: 800, k1: -0.2, k2: 0.05}}
noise: {sigma: 0.3}
sweep:
  tilt: [10, 45]
  views: [3, 5, 10, 20, 40]
trials: 100
seed: 0
