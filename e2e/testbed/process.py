"""Running other programs: to their end, or in the background with a log."""

import shlex
import socket
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from e2e.testbed.wait import wait_for

Command = Sequence[str | Path]


class CommandFailed(RuntimeError):
    pass


def run(
    command: Command,
    *,
    stdin: str | None = None,
    check: bool = True,
    timeout_s: float = 120,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
) -> subprocess.CompletedProcess[str]:
    """Captures the output, and puts it in the exception when the command fails."""
    words = [str(word) for word in command]
    pipe = subprocess.PIPE
    with subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=pipe, text=True, env=env, cwd=cwd) as process:
        try:
            stdout, stderr = process.communicate(stdin, timeout_s)
        except BaseException:
            # Not subprocess.run, which kills at once on Ctrl-C: an image builder has mounts and files to clear up.
            _stop(process, grace_s=30)
            raise
    result = subprocess.CompletedProcess(words, process.returncode, stdout, stderr)
    if check and result.returncode:
        output = (result.stdout + result.stderr)[-4000:]
        raise CommandFailed(f"{shlex.join(words)} exited with {result.returncode}:\n{output}")
    return result


def _stop(process: subprocess.Popen[Any], grace_s: float) -> None:
    process.terminate()
    try:
        process.wait(grace_s)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def free_ports(count: int) -> list[int]:
    """Distinct loopback ports that nothing listens on at present."""
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [held.getsockname()[1] for held in sockets]
    for held in sockets:
        held.close()
    return ports


def free_port() -> int:
    return free_ports(1)[0]


class Daemon:
    """A background process, started at once, whose output is appended to `log`."""

    def __init__(
        self, command: Command, log: Path, *, env: Mapping[str, str] | None = None, cwd: Path | None = None
    ) -> None:
        self.log = log
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                env=env,
                cwd=cwd,
            )

    def log_tail(self) -> str:
        return f"End of {self.log}:\n{self.log.read_text(errors='replace')[-3000:]}"

    def wait_until(self, ready: Callable[[], object], what: str, *, timeout_s: float = 60) -> None:
        """Waits for `ready`, and fails at once if the process ends first. A refused connection means "not yet"."""

        def alive_and_ready() -> object:
            if self.process.poll() is not None:
                raise CommandFailed(f"Exit {self.process.returncode} while waiting for {what}. {self.log_tail()}")
            return ready()

        wait_for(alive_and_ready, what, timeout_s=timeout_s, retry_on=(OSError,), describe=self.log_tail)

    def stop(self, *, grace_s: float = 10) -> None:
        _stop(self.process, grace_s)

    def __enter__(self) -> "Daemon":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
