"""`check` follows ordinary packages through the index, and agrees with `-r`."""

import io
import json
import random
import tarfile
import time

import pytest

from gpuresolve.cli.main import main
from tests.check.conftest import Result
from tests.lock.conftest import shop  # noqa: F401 (a fixture)
from tests.support.index_server import stall, status, trickle

RELEASES = ("2.1.0", "2.4.0", "2.5.1", "2.7.0")
GPU_CODES = {"gpu-too-new", "gpu-too-old", "driver-too-old"}


@pytest.fixture
def index(shop, monkeypatch):  # noqa: F811
    """Each release of `engine` pins a torch. `app` needs one of them, and `models` any torch."""
    monkeypatch.delenv("GPURESOLVE_OFFLINE")
    monkeypatch.setenv("GPURESOLVE_INDEX_URL", shop.server.simple)
    monkeypatch.setenv("GPURESOLVE_TORCH_INDEX_URL", shop.variants)
    for number, release in enumerate(RELEASES, 1):
        shop.add("engine", f"{number}.0", f"torch=={release}")
        shop.add("app", f"{number}.0", f"engine<={number}.0")
    shop.add("models", "1.0", "torch")
    shop.add("plain", "1.0")
    return shop


@pytest.fixture
def run(index, check_file):
    return lambda text, words="--gpu A100": check_file("r.txt", text, f"--python 3.11 {words}")


@pytest.mark.parametrize(
    ("text", "build"),
    [
        ("engine==2.0", "torch 2.4.0 cu121"),
        ("torch\nengine==2.0", "torch 2.4.0 cu121"),
        ("app==3.0", "torch 2.5.1 cu124"),
        ("models\ntorch<2.5\nengine", "torch 2.4.0 cu121"),
    ],
)
def test_an_ordinary_package_steers_the_framework(run, text, build):
    result = run(text)
    assert (result.builds, result.codes, result.unchecked) == ([build], [], [])
    assert run(text, "--gpu 'RTX 5090'").codes == ["gpu-too-new"]


def test_the_index_is_not_told_of_a_package_that_a_url_gives(index, run):
    run(f"private @ {index.server.url}/private-1-py3-none-any.whl\nprivate>=1\napp==3.0")
    assert index.server.paths("/simple/engine/")
    assert not index.server.paths("*private*")


def test_the_finding_and_its_remedy_name_the_package_that_pins(run):
    (finding,) = run("plain\nengine==2.0", "--gpu 'RTX 5090'").findings
    assert finding["line"] == 2
    assert "engine 2.0" in finding["evidence"][0]
    assert all("engine" in remedy["message"] for remedy in finding["remedies"])


def test_another_variant_of_the_pinned_release_is_a_remedy(run):
    (finding,) = run("engine==2.0", "--gpu A100 --driver 470").findings
    assert "torch 2.4.0 cu118" in finding["remedies"][0]["message"]


def test_a_conflict_is_a_finding(run):
    (finding,) = run("torch==2.5.1\nengine==2.0").findings
    assert finding["code"] == "dependency-break"
    assert "engine 2.0 needs torch==2.4.0" in finding["message"]


def test_a_remedy_does_not_keep_a_release_that_a_package_rules_out(index, run):
    index.add("video", "1.0", "torchvision==0.19.0")
    (finding,) = run("torch==2.5.1\nvideo").findings
    assert finding["remedies"][0]["message"].startswith("use another release of video")


def test_a_python_that_nobody_named_hides_no_package(index, check_file):
    index.add("legacy", "1.0", "torch==2.1.0", python="<3.11")
    assert check_file("r.txt", "legacy", "--gpu 'RTX 5090'").codes == ["gpu-too-new"]


def test_a_framework_that_only_another_requires_is_left_out(run):
    assert run("tensorflow==2.12.0").builds == ["tensorflow 2.12.0 cu118"]


def test_a_packages_own_range_can_break_a_framework(index, run):
    index.add("vision", "1.0", "numpy>=2")
    assert run("torch==2.1.0\nvision").codes == ["dependency-break"]


def test_a_cpu_package_that_only_another_requires_is_no_error(index, run):
    index.add("speech", "1.0", "onnxruntime")
    assert run("torch==2.5.1\nspeech").codes == []
    assert run("torch==2.5.1\nonnxruntime").codes == ["cpu-build"]


def test_a_packages_extra_chooses_the_variant(index, run):
    index.add("layers", "1.0", "jax==0.4.38", "jax[cuda12]; extra == 'gpu'", extras=["gpu"])
    assert run("layers").codes == ["cpu-build"]
    assert run("layers[gpu]").builds == ["jax 0.4.38 cu12"]


def test_the_index_is_not_asked_without_need(index, run):
    assert run("torch==2.5.1\nnumpy\nsympy").codes == []
    assert index.server.paths() == []


def test_a_lock_of_our_own_is_not_followed_again(index, run, monkeypatch):
    lock = index.run("models\ntorch==2.5.1").out
    monkeypatch.setenv("GPURESOLVE_CACHE_DIR", "empty")
    result = run(lock, "--gpu A100 --offline")
    assert (result.builds, result.codes, result.unchecked) == (["torch 2.5.1 cu124"], [], [])


def test_hashes_do_not_hide_a_conflict(run):
    hashed = "\n".join(f"{pin} --hash=sha256:{0:064}" for pin in ("torch==2.5.1", "engine==2.0"))
    assert run(hashed).codes == ["dependency-break"]


def test_a_release_that_does_not_exist_is_a_finding(index, check_file):
    (finding,) = check_file("r.txt", "torch==2.5.1\nplain==9.9", "--gpu A100").findings
    assert (finding["code"], finding["line"]) == ("dependency-break", 2)


def test_a_cached_page_hides_no_new_release(index, run):
    assert run("plain==1.0").codes == []
    index.add("plain", "2.0")
    assert run("plain==2.0").codes == []


def test_a_remedy_keeps_the_package_that_was_asked_for(index, run, cli):
    (finding,) = run("engine==2.0", "--gpu A100 --driver 470").findings
    assert "engine==2.0" in finding["remedies"][0]["args"]


def test_a_plan_with_packages_from_the_index_passes(index, check_file):
    plan = index.run("engine==3.0", "--emit json").out
    result = check_file("plan.json", plan, "--gpu A100")
    assert (result.builds, result.codes, result.unchecked) == (["torch 2.5.1 cu124"], [], [])


@pytest.mark.parametrize(("digits", "codes"), [("124", []), ("118", ["cuda-library-missing"])])
def test_an_extension_needs_a_library_for_the_frameworks_cuda(index, run, digits, codes):
    members = {f"bitsandbytes/libbitsandbytes_cuda{digits}.so": ""}
    index.add("bitsandbytes", "0.45.0", "torch==2.5.1", members=members)
    result = run("bitsandbytes")
    assert (result.codes, result.unchecked) == (codes, [])


def test_an_extension_without_its_framework_is_unchecked(index, run):
    index.add("bitsandbytes", "0.41.0")
    assert run("bitsandbytes").unchecked == ["bitsandbytes"]


def test_an_unknown_name_leaves_the_rest_judged(run):
    result = run("torch==1.13.1\nnumpy<2\nprivate", "--gpu H100")
    assert (result.codes, result.unchecked) == (["gpu-too-new"], ["private"])


def test_a_mistyped_spec_is_refused(index, cli):
    outcome = cli("check trch --gpu A100")
    assert (outcome.status, "did you mean torch" in outcome.err) == (2, True)


def test_a_release_that_the_catalog_lacks_is_unchecked(index, run):
    index.add("ancient", "1.0", "torch==0.3.1")
    result = run("ancient")
    assert (result.codes, result.unchecked) == ([], ["torch"])


def test_a_source_archive_without_metadata_is_unchecked(index, run):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("old-1.0/setup.py"))
    index.server.put("/old-1.0.tar.gz", data.getvalue())
    index.server.put("/simple/old/", b'<a href="/old-1.0.tar.gz">old-1.0.tar.gz</a>', "text/html")
    result = run("old\nengine==2.0")
    assert (result.builds, result.codes, result.unchecked) == (["torch 2.4.0 cu121"], [], ["old"])


def test_offline_uses_the_cache(index, run):
    assert run("engine==2.0", "--gpu A100 --offline").unchecked == ["engine"]
    assert index.server.paths() == []
    run("engine==2.0")
    assert run("engine==2.0", "--gpu A100 --offline").builds == ["torch 2.4.0 cu121"]


@pytest.mark.parametrize(
    ("pin", "codes"), [("plain==1.0", []), ("plain==0.9", ["dependency-break"])]
)
def test_a_pin_that_is_not_followed_still_meets_requirements(index, run, pin, codes):
    index.add("wrapper", "1.0", "plain>=1")
    index.server.fail("/simple/plain/*", status(503))
    assert run(f"torch==2.4.0\nwrapper\n{pin}").codes == codes


def test_many_unchecked_packages_leave_the_error_on_the_screen(index, tmp_path, capsys):
    path = tmp_path / "r.txt"
    path.write_text("\n".join(["torch==2.4.0", *(f"package{n}==1" for n in range(25))]))
    assert main(["check", str(path), "--gpu", "RTX 5090", "--offline"]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert sum(": unchecked: " in line for line in lines) == 20
    assert lines[-2] == "and 5 more unchecked; --json lists them all"
    assert lines[-1].startswith("1 problem, 25 unchecked")


@pytest.mark.parametrize("fault", [status(503), stall, trickle], ids=["error", "stall", "trickle"])
def test_a_failing_index_leaves_the_rest_judged(index, run, fault, monkeypatch):
    monkeypatch.setattr("gpuresolve.api.checking._DEADLINE", 0.5)
    index.server.fail("/simple/plain/*", fault)
    start = time.monotonic()
    result = run("torch==2.4.0\nplain", "--gpu 'RTX 5090' --timeout 0.2")
    assert (result.codes, result.unchecked) == (["gpu-too-new"], ["plain"])
    assert time.monotonic() - start < 5


def test_pip_backtracks_over_a_frameworks_libraries(check):
    """JAX's newest release needs a later cuDNN than this torch pins."""
    result = check("torch==2.7.1+cu126 jax[cuda12] --gpu A100 --python 3.12")
    assert (result.codes, result.builds[0]) == ([], "torch 2.7.1 cu126")


def make_case(seed):
    draw = random.Random(seed)
    lines = [
        draw.choice(["torch", f"torch=={draw.choice(RELEASES)}", "torch<2.6"]),
        f"engine{draw.choice(['', '<3', f'=={draw.randint(1, 4)}.0'])}",
        f"app{draw.choice(['', f'=={draw.randint(1, 4)}.0'])}",
        "models",
        "plain",
    ]
    gpu = draw.choice(["K80", "P100", "A100", "A100 --driver 470", "'RTX 5090'", "'RTX 5090'"])
    return "\n".join(draw.sample(lines, draw.randint(1, 3))), f"--gpu {gpu} --python 3.11"


def find_disagreements(index, cli):
    """Yield each seeded file that `check` passes though `-r` refuses it, or the reverse."""
    for text, machine in map(make_case, range(24)):
        plan = json.loads(index.run(text, "--emit json", machine).out)
        if plan["status"] == "resolved":
            assert index.run(text, "--emit pip -o out.txt", machine).status == 0
            if Result(cli(f"check out.txt --json {machine}")).findings:
                yield "fails our output", text, machine
        elif not Result(cli(f"check r.txt --json {machine}")).findings:
            yield "passes a refused file", text, machine


def test_check_agrees_with_the_resolver(index, cli):
    assert list(find_disagreements(index, cli)) == []


def test_that_fails_if_packages_are_not_followed(index, cli, monkeypatch):
    monkeypatch.setattr("gpuresolve.api.checking._DEADLINE", 0)
    monkeypatch.setattr("gpuresolve.api.checking._TIMEOUTS_IN_DEADLINE", 0)
    assert next(find_disagreements(index, cli))[0] == "passes a refused file"
