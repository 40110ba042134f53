"""GPU packages above the frameworks find, once installed, every library that they load."""

import json
import os
import re
from fnmatch import fnmatchcase

import pytest

from e2e.support.outputs import gpuresolve
from e2e.support.programs import program, run

MACHINE = "--gpu A100 --driver 580.65.06"
OF_THE_DRIVER = {"libcuda.so.1", "libnvidia-ml.so.1"}


def list_gpu_libraries(path):
    """Those that a file links, by binutils, and the cuBLAS and cuDNN that it names."""
    linked = re.findall(r"NEEDED +(\S+)", run(program("objdump"), "-p", path).stdout)
    named = re.findall(rb"lib(?:cublas|cudnn)\w*\.so\.\d+", path.read_bytes())
    wanted = {*linked, *(name.decode() for name in named)} - OF_THE_DRIVER
    return {name for name in wanted if re.match(r"lib(cu|nv|nccl|npp|torch|c10)", name)}


@pytest.mark.parametrize(
    ("specs", "libraries"),
    [
        ("vllm", "vllm/*.so"),
        ("faster-whisper torch", "ctranslate2*/*.so*"),
        ("bitsandbytes", "bitsandbytes/libbitsandbytes_cuda{cuda}.so"),
    ],
)
def test_every_library_resolves_inside_the_environment(work, note, specs, libraries):
    output = work.emit("pip", f"{specs} {MACHINE} --python 3.12 --glibc 2.36")
    environment = work.install(output, "uv")
    site = environment.prefix / "lib/python3.12/site-packages"
    files = {path.relative_to(site).as_posix(): path for path in site.rglob("*.so*")}
    pattern = libraries.format(cuda=output.plan["cuda"].replace(".", ""))
    own = [path for name, path in files.items() if fnmatchcase(name, pattern)]
    needed = set().union(*map(list_gpu_libraries, own))
    assert needed
    assert needed - {path.name for path in files.values()} == set()

    # With torch imported and the plan's variables set, the loader finds each by its bare name.
    prefix = str(environment.prefix)
    variables = {k: v.replace("$VIRTUAL_ENV", prefix) for k, v in output.plan["variables"].items()}
    opened = sorted(name for name in needed if not re.match("lib(torch|c10)", name))
    code = f"import ctypes, torch; report = [ctypes.CDLL(name)._name for name in {opened}]"
    assert environment.probe(code, env={**os.environ, **variables}) == opened

    report = json.loads(gpuresolve(f"check --json {MACHINE}", environment.prefix).stdout)
    assert report["findings"] == []
    note(f"{len(own)} libraries load {', '.join(opened)}")
