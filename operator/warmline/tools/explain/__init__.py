"""Why a policy has its count. All of it is read from the status: nothing is decided a second time."""
