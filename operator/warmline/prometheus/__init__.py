"""What is sent to Prometheus."""
