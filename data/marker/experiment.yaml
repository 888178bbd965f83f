# An experiment on a marker's accuracy and flip rate, by distance and tilt.
about: >-
  A 16 cm marker, with distances in metres. From afar it looks the same when tilted the other way, and the
  noise picks one of the two poses. Such fits are called ambiguous. Seen nearly face on, its angle is poorly
  known even from close by.
generate: {shape: marker, size: 0.16, camera: {size: [1280, 720], f: 900}}
noise: {sigma: 0.3, stated: true}
sweep:
  tilt: [5, 15, 30, 60]
  distance: [0.5, 1, 2, 4, 8]
trials: 1000
seed: 0
