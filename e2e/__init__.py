"""What runs against real programs: the testbed, the tests that use it, and the demo."""
