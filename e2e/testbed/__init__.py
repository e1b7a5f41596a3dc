"""Real API servers, Prometheus servers and clusters for tests, the demo and benchmarks. See CONTRIBUTING.md."""
