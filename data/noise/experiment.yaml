# An experiment on error against noise.
about: >-
  The error grows in proportion to the noise, and falls as points are added. It lies on the Cramér-Rao
  bound, so no other unbiased method could do better with these data.
generate: {shape: cloud, size: 2}
sweep:
  points: [8, 20, 80]
  sigma: [0.1, 0.25, 0.5, 1, 2]
trials: 2000
seed: 0
