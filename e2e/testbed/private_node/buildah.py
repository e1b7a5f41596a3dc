"""Builds images with no Docker engine and no registry, on a base made from Debian's packages."""

import hashlib
import shutil
import ssl
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from e2e.testbed.cache import cache_dir, locked
from e2e.testbed.process import run
from e2e.testbed.tools import tool

# It stands in for the official Python image, and is the pods' sandbox as well.
BASE_IMAGE = "localhost/warmline-base:test"
_BASE_RECIPE = (
    "--variant=essential",
    "--include=python3,python3-venv,libpython3.11,ca-certificates,libstdc++6",
    "--dpkgopt=path-exclude=/usr/share/doc/*",
    "--dpkgopt=path-exclude=/usr/share/locale/*",
    "--dpkgopt=path-exclude=/usr/share/man/*",
    "bookworm",
)


def _buildah(*args: str | Path) -> str:
    store = cache_dir() / "buildah"
    options = ["--root", store / "root", "--runroot", store / "run", "--storage-driver", "overlay"]
    # In a mount namespace of its own, so that an interrupted build leaves nothing mounted in the cache.
    return run(["unshare", "--mount", "buildah", *options, *args], timeout_s=1200).stdout.strip()


def _image_from_scratch(recipe: object, instructions: str, make_content: Callable[[Path], object]) -> str:
    """Builds an image around the file `content`, unless the store has one from the same recipe. Returns its name."""
    digest = hashlib.sha256(repr((recipe, instructions)).encode()).hexdigest()[:12]
    name = f"localhost/from-scratch:{digest}"
    with locked(f"image-{digest}"), tempfile.TemporaryDirectory() as scratch:
        if name not in _buildah("images", "--format={{.Name}}:{{.Tag}}").split():
            make_content(Path(scratch, "content"))
            Path(scratch, "Dockerfile").write_text(f"FROM scratch\n{instructions}\n")
            _buildah("build", "--isolation=chroot", f"--tag={name}", scratch)
    return name


def _base() -> str:
    def bootstrap(archive: Path) -> None:
        run(["mmdebstrap", "--format=tar", *_BASE_RECIPE, archive], timeout_s=1200)

    return _image_from_scratch(_BASE_RECIPE, 'ADD content /\nCMD ["/bin/sleep", "infinity"]', bootstrap)


def _prometheus() -> str:
    """Stands in for the official image, with the same version of the program at the same path."""
    program = tool("prometheus")
    return _image_from_scratch(program.parents[1].name, "COPY content /bin/prometheus", partial(shutil.copy, program))


def _export(image: str, name: str, archive: Path) -> None:
    _buildah("push", "--quiet", image, f"docker-archive:{archive}:{name}")


def export_base(archive: Path) -> None:
    _export(_base(), BASE_IMAGE, archive)


def build_and_export(name: str, context: Path, archive: Path) -> None:
    """Layers are cached by the hash of what goes into them, so the image is always of the present source."""
    bases = [f"--build-arg=BASE={_base()}", f"--build-arg=PROMETHEUS={_prometheus()}"]
    with locked(f"image-{hashlib.sha256(name.encode()).hexdigest()[:12]}"), tempfile.TemporaryDirectory() as scratch:
        options = ["--isolation=chroot", "--layers", "--pull-never", *bases, f"--tag={name}"]
        _buildah("build", *options, *_trust_what_the_host_trusts(Path(scratch)), context)
        _export(name, name, archive)


def _trust_what_the_host_trusts(scratch: Path) -> list[str]:
    """Lets pip work behind a proxy with a private CA. The files are mounted, so they are not left in the image."""
    bundle = ssl.get_default_verify_paths().cafile
    if not bundle:
        return []
    inside = "/etc/ssl/certs/ca-certificates.crt"
    shutil.copyfile(bundle, scratch / "bundle.crt")
    (scratch / "pip.conf").write_text(f"[global]\ncert = {inside}\n")
    return [f"--volume={scratch}/bundle.crt:{inside}:ro", f"--volume={scratch}/pip.conf:/etc/pip.conf:ro"]
