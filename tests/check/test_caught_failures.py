"""`check --imports` of an extension that catches the failure of its compiled libraries."""

import shutil
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("cc"), reason="it needs Linux and a C compiler"
)

BY_CTYPES = "ctypes.CDLL(os.path.join(__path__[0], name + '.so'))"
BY_IMPORT = "importlib.import_module('.' + name, __name__)"
OF_TORCH = "_ZN3c105ErrorC2Ev"


@pytest.fixture
def add(install, install_torch, save, add_python):
    """Install a package that tries each library, which misses the given symbol or none."""

    def add(package, libraries, load=BY_CTYPES, imports="torch"):
        code = (
            f"import ctypes, importlib, os, {imports}\n"
            f"for name in {[*libraries]}:\n"
            f"    try: {load}\n"
            "    except (OSError, ImportError): pass\n"
        )
        site = install_torch("2.5.1", "12.4", "80")
        save(site / "torch/__init__.py")
        record = {f"{package}-1.dist-info/RECORD": f"{package}/__init__.py,,"}
        install(f"{package}==1", {f"{package}/__init__.py": code, **record})
        for name, symbol in libraries.items():
            source = f"extern int {symbol}; int *used = &{symbol};" if symbol else "int used;"
            command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", site / package / f"{name}.so"]
            subprocess.run(command, input=source, text=True, check=True)
        add_python(site)

    return add


def find_failure(result, module):
    return next(each["failure"] for each in result.document["imports"] if each["module"] == module)


@pytest.mark.parametrize("load", [BY_CTYPES, BY_IMPORT])
def test_a_library_for_another_torch_fails_the_check(add, check, load):
    add("xformers", {"_C": OF_TORCH}, load)
    result = check("env --imports --gpu A100")
    assert find_failure(result, "xformers") == "loading _C.so failed"
    codes = [each["code"] for each in result.findings if "xformers" in each["message"]]
    assert codes == ["companion-mismatch"]


@pytest.mark.parametrize(
    ("package", "libraries", "imports", "target"),
    [
        pytest.param("xformers", {"_a": OF_TORCH, "_b": None}, "torch", "", id="another loads"),
        pytest.param("xformers", {"_C": "cuInit"}, "torch", "", id="it wants the driver"),
        pytest.param("xformers", {"_C": OF_TORCH}, "sys", "", id="torch is not loaded yet"),
        pytest.param("xformers", {"_C": OF_TORCH}, "torch", "--cpu", id="no GPU is wanted"),
        pytest.param("torchao", {"_C": OF_TORCH}, "torch", "", id="it has a fallback"),
        pytest.param("app", {"_C": OF_TORCH}, "torch", "", id="it is no extension"),
    ],
)
def test_other_caught_failures_pass(add, check, package, libraries, imports, target):
    add(package, libraries, imports=imports)
    assert find_failure(check(f"env --imports {target or '--gpu A100'}"), package) is None
