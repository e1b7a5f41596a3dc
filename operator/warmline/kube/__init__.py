"""The only Kubernetes client code, and the readers of the objects that it returns."""
