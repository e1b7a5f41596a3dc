"""The per-node exporter of GPU readings. The operator reads its series from Prometheus, and imports none of it."""
