"""Every policy at a glance. All of it is read from one list of the policies."""
