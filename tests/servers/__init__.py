"""Real servers on loopback, and a stand-in kubelet, for the tests and the benchmarks."""
