"""Small wheels that installers accept."""

import base64
import hashlib
import io
import tarfile
import zipfile
from typing import NamedTuple

LINUX = "cp311-cp311-manylinux_2_17_x86_64"
WINDOWS = "cp311-cp311-win_amd64"


class Wheel(NamedTuple):
    project: str
    filename: str
    data: bytes
    metadata: bytes
    requires_python: str | None = None

    @property
    def sha256(self):
        return hashlib.sha256(self.data).hexdigest()

    def save(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / self.filename).write_bytes(self.data)
        return folder / self.filename


def wheel(name, version, tag="py3-none-any", *, requires=(), extras=(), python=None, members=None):
    """`wheel("demo", "1.0", requires=["six"], members={"demo/__init__.py": ""})`."""
    stem = f"{name.replace('-', '_')}-{version}"
    fields = [
        "Metadata-Version: 2.1",
        f"Name: {name}",
        f"Version: {version}",
        *([f"Requires-Python: {python}"] if python else []),
        *(f"Requires-Dist: {requirement}" for requirement in requires),
        *(f"Provides-Extra: {extra}" for extra in extras),
    ]
    metadata = "\n".join([*fields, "", "A wheel for tests.\n"]).encode()
    contents = {
        **(members or {}),
        f"{stem}.dist-info/METADATA": metadata,
        f"{stem}.dist-info/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    contents = {path: _as_bytes(data) for path, data in contents.items()}
    record = "".join(f"{path},{_digest(data)},{len(data)}\n" for path, data in contents.items())
    contents[f"{stem}.dist-info/RECORD"] = f"{record}{stem}.dist-info/RECORD,,\n"
    return Wheel(name, f"{stem}-{tag}.whl", zipped(contents), metadata, python)


def sdist(name, version, files):
    """A source archive whose setup.py fails if it is run, unless `files` has another."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for path, text in {"setup.py": "raise SystemExit('it was run')", **files}.items():
            member = tarfile.TarInfo(f"{name}-{version}/{path}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return Wheel(name, f"{name}-{version}.tar.gz", buffer.getvalue(), b"")


def torch_members(cuda="12.4", sass="75 80 86 90", ptx=""):
    """torch's two build headers. `cuda=None` gives a CPU build."""
    codes = [(arch, f"sm_{arch}") for arch in sass.split()]
    codes += [(arch, f"compute_{arch}") for arch in ptx.split()]
    flags = ";".join(f"-gencode;arch=compute_{arch},code={code}" for arch, code in codes)
    members = {"torch/__init__.py": "", "torch/version.py": f"cuda: Optional[str] = {cuda!r}\n"}
    if cuda:
        members["torch/include/ATen/cuda/CUDAConfig.h"] = f'#define NVCC_FLAGS_EXTRA "{flags}"\n'
    return members


def torch_wheel(version, tag=LINUX, *, cuda="12.4", sass="75 80 86 90", ptx="", **more):
    members = {**torch_members(cuda, sass, ptx), **more.pop("members", {})}
    return wheel("torch", version, tag, members=members, **more)


def zipped(members, compression=zipfile.ZIP_DEFLATED):
    """The same bytes for the same members."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, data in members.items():
            archive.writestr(zipfile.ZipInfo(path), data, compression, compresslevel=1)
    return buffer.getvalue()


def _as_bytes(data):
    return data.encode() if isinstance(data, str) else data


def _digest(data):
    return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
