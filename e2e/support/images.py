"""Building and running Dockerfiles with buildah, on local stand-ins for the registries' images."""

import os
import re
import shutil
import ssl
from functools import cached_property
from pathlib import Path

import pytest

from e2e.support import guard
from e2e.support.environments import probe_program, reported
from e2e.support.programs import program, run
from gpuresolve.catalog.images import get_debian_image

_PASSED_ON = ("PIP_INDEX_URL", "PIP_COMPILE", "CONDA_CHANNEL_ALIAS")
_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"


class Images:
    """A store of images. Nothing is ever pulled."""

    def __init__(self, work):
        self._work = work
        store = work.new_path("store")
        folders = ["--root", store / "root", "--runroot", store / "run"]
        self._buildah = [program("buildah"), *folders]
        if os.geteuid() != 0:
            pytest.skip("debootstrap needs root")
        # A container that is left keeps its layers mounted.
        work.cleanup.callback(self.buildah, "rm", "--all")

    def buildah(self, *words, **options):
        return run(*self._buildah, *words, env={"BUILDAH_ISOLATION": "chroot"}, **options)

    @cached_property
    def debian(self):
        """Like Debian's slim image, with this machine's mirror of the package index."""
        root = _bootstrapped(get_debian_image().system)
        settings = {
            "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
            "PIP_CERT": "/etc/mirror.crt",
            **{name: os.environ[name] for name in _PASSED_ON if name in os.environ},
        }
        return self.stand_in("debian", {"/": root, "/etc/mirror.crt": _trusted()}, settings)

    @cached_property
    def micromamba(self):
        files = {"/bin/micromamba": Path(program("micromamba")).resolve(), _BUNDLE: _trusted()}
        return self.stand_in("micromamba", files)

    def with_packages(self, name, place, *specs, settings=None):
        """The Debian image with packages from conda-forge under `place`."""
        container = self.buildah("from", "--pull-never", self.debian).stdout.strip()
        packages = self._work.conda(*specs).prefix
        self.buildah("copy", container, packages, place)
        return self._commit(
            container, name, {"SSL_CERT_FILE": "/etc/mirror.crt", **(settings or {})}
        )

    def stand_in(self, name, files, settings=None):
        container = self.buildah("from", "scratch").stdout.strip()
        for place, path in files.items():
            self.buildah("copy", container, path, place)
        return self._commit(container, name, settings or {})

    def _commit(self, container, name, settings):
        for variable, value in settings.items():
            self.buildah("config", "--env", f"{variable}={value}", container)
        self.buildah("commit", "--rm", container, f"localhost/{name}")
        return f"localhost/{name}"

    def build_and_probe(self, dockerfile, code, base=None, secrets=()):
        """Build it, and run a piece of Python in it as its user. `base` replaces its own.

        `secrets` name variables of this process.
        """
        guard.check_dockerfile(dockerfile.read_text())
        for copied in re.findall(r'(?m)^COPY \["(.*?)"', dockerfile.read_text()):
            guard.check_addresses((dockerfile.parent / copied).read_text())
        arguments = {"BASE_IMAGE": base, "MICROMAMBA_IMAGE": self.micromamba}
        given = [f"--build-arg={name}={image}" for name, image in arguments.items() if image]
        given += (f"--secret=id={each},env={each}" for each in secrets)
        name = "localhost/built"
        self.buildah(
            "build", "--pull-never", *given, "-t", name, "-f", dockerfile, dockerfile.parent
        )
        container = self.buildah("from", "--pull-never", name).stdout.strip()
        try:
            return reported(self.buildah("run", container, "python", "-c", probe_program(code)))
        finally:
            self.buildah("rm", container)
            self.buildah("rmi", name)


def _bootstrapped(release):
    root = Path(os.environ["E2E_SHARED"], f"debian-{release}")
    if not root.exists():
        partial = root.with_suffix(".partial")
        run(program("debootstrap"), "--variant=minbase", release, partial, _debian_mirror())
        for folder in ("var/cache/apt", "var/lib/apt/lists", "usr/share/doc"):
            shutil.rmtree(partial / folder)
        partial.rename(root)
    return root


def _trusted():
    """This machine's certificates, since its mirrors may have an authority of their own."""
    return Path(ssl.get_default_verify_paths().cafile or _BUNDLE).resolve()


def _debian_mirror():
    asked = ["indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    found = re.findall(r"\S+", run(program("apt-get"), *asked).stdout)
    return found[0] if found else pytest.skip("apt knows no Debian mirror; run `apt-get update`")
