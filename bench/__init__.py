"""The CPU-against-GPU benchmark suite. docs/benchmarks.md says how to run it."""
