"""Scale real Triton pods with Warmline in a throwaway cluster. Your own kubeconfig and clusters are not touched."""

import argparse
import sys
from subprocess import SubprocessError

from rich.console import Console

from e2e.demo.story import NothingScaled, tell
from e2e.testbed.bed import NoCluster, artifacts_dir, open_testbed
from e2e.testbed.process import CommandFailed
from e2e.testbed.wait import WaitTimeout

_EXIT_INTERRUPTED = 130


def main() -> int:
    console = Console(highlight=False, markup=False)
    try:
        with open_testbed(progress=console.out) as bed:
            try:
                tell(bed, console)
            finally:
                console.out("Removing the cluster")
    except KeyboardInterrupt:
        console.out("Stopped, and cleaned up.")
        return _EXIT_INTERRUPTED
    except NoCluster as error:
        print(error, file=sys.stderr)
        return 1
    except (CommandFailed, NothingScaled, SubprocessError, WaitTimeout) as error:
        lines = [f"The demo failed: {error}", *getattr(error, "__notes__", ()), f"Logs are in {artifacts_dir()}"]
        print("\n".join(lines), file=sys.stderr)
        return 1
    console.out("Done, and cleaned up.")
    return 0


if __name__ == "__main__":
    argparse.ArgumentParser(prog="python -m e2e.demo", description=__doc__).parse_args()
    sys.exit(main())
