"""The stored form of what a policy has learned."""
