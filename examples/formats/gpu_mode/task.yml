tests:
  - {size: 31, seed: 1}
  - {size: 64, seed: 2}
benchmarks:
  - {size: 4096, seed: 3}
