"""The scripts behind results/benchmarks. They are not part of the package."""
