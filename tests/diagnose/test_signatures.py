import re
import tomllib
from pathlib import Path

import pytest

from gpuresolve.catalog.data import find_bundled_folder, load_table
from gpuresolve.catalog.store import Catalog
from gpuresolve.diagnose import advice
from gpuresolve.diagnose.breaks import KNOWN_BREAK
from gpuresolve.diagnose.diagnosis import diagnose
from gpuresolve.diagnose.facts import LogFacts
from gpuresolve.diagnose.signatures import Prior, load_causes, load_fact_patterns, load_signatures
from gpuresolve.machine.describe import TargetOptions

EXAMPLES = tomllib.loads(Path(__file__).with_name("examples.toml").read_text(encoding="utf-8"))
COUNTER_EXAMPLES = tomllib.loads(
    Path(__file__).with_name("counter_examples.toml").read_text(encoding="utf-8")
)
FILES = sorted((find_bundled_folder() / "signatures" / "messages").glob("*.toml"))
ROWS = [row for path in FILES for row in tomllib.loads(path.read_text(encoding="utf-8")).items()]
CATALOG = Catalog(find_bundled_folder())


def codes(log):
    diagnosis = diagnose([log], [], TargetOptions(gpus=["none"]), CATALOG)
    return [finding.code for finding in diagnosis.findings]


@pytest.mark.parametrize("name", load_signatures())
def test_each_signature_matches_its_example_and_ranks_its_cause_first(name):
    line, code = EXAMPLES[name]
    assert name in LogFacts([line]).messages
    assert codes(line)[:1] == ([code] if code else [])


@pytest.mark.parametrize("name", load_signatures())
def test_each_signature_passes_over_a_line_much_like_its_example(name):
    line, like = COUNTER_EXAMPLES[name], EXAMPLES[name][0]
    assert name not in LogFacts([line]).messages
    assert {*re.findall(r"[a-z]{3,}", line.lower())} & {*re.findall(r"[a-z]{3,}", like.lower())}


def test_no_example_is_left_over():
    assert EXAMPLES.keys() == COUNTER_EXAMPLES.keys() == load_signatures().keys()


def test_no_name_is_used_twice_and_no_key_is_mistyped():
    names = [*(name for name, _ in ROWS), *load_fact_patterns()]
    assert len(names) == len(set(names))
    keys = {
        "patterns",
        "otherwise",
        "vague",
        "guess",
        "unless",
        "vendor",
        "source",
        "when",
        "overrides",
        "pins",
        *(prior.name.lower() for prior in Prior),
    }
    assert {key for _, row in ROWS for key in row} == keys


def test_signatures_and_causes_name_each_other():
    signatures = load_signatures().values()
    named = {name for each in signatures for name in (*each.causes, *each.otherwise)}
    named |= {name for each in signatures for case in each.cases for name in case.causes}
    instead = load_table("signatures/other_vendors")["instead"].values()
    assert {*named, KNOWN_BREAK, *(n for row in instead for n in row.values())} == {*load_causes()}
    assert {name for each in signatures for name in each.overrides} <= load_signatures().keys()


def test_advice_asks_only_for_values_that_exist():
    source = Path(advice.__file__).read_text(encoding="utf-8")
    patterns = " ".join(p for each in load_signatures().values() for p in each.patterns)
    known = {*re.findall(r'yield "(\w+)",', source), *re.findall(r"P<(\w+)>", patterns)}
    texts = [
        *(c.advice for c in load_causes().values()),
        *(s.pins for s in load_signatures().values()),
    ]
    assert set(advice.PLACEHOLDER.findall(str(texts))) <= known


def test_a_message_with_a_subject_has_a_default_for_it():
    assert [c.name for c in load_causes().values() if ("{" in c.message) != bool(c.subject)] == []


@pytest.mark.parametrize(
    "log",
    [
        "Epoch 3/10: loss=0.412 acc=0.87 device=cuda:0 memory allocated 3.1 GiB",
        "Successfully opened dynamic library libcudnn.so.8\nLoaded cuDNN version 8907",
        "/device:GPU:0 with 22000 MB memory: name: NVIDIA A10, compute capability: 8.6",
        "GPU available: True (cuda), used: True\nTPU available: False, using: 0 TPU cores",
        "Requirement already satisfied: nvidia-cudnn-cu12==9.1.0.70 in ./site-packages",
        "Traceback (most recent call last):\nKeyError: 'label'",
        "ModuleNotFoundError: No module named 'yaml'",
        "FileNotFoundError: [Errno 2] No such file or directory: 'weights.pt'",
        "FutureWarning: `resume_download` is no longer supported and will be removed in 1.0",
        "RUN pip install --upgrade transformers\nSuccessfully installed transformers-4.57.1",
        "-- The CUDA compiler identification is NVIDIA 12.8.93\n-- Configuring done",
        "CMake version: Could not collect\nNvidia driver version: Could not collect",
        "    Used GPU Memory               : Not available in WDDM driver model",
        "epoch 2: mean squared error 0.02 on a batch of 64, 0 failed",
        "The meeting room is booked; zoom in on the driver's seat.",
    ],
)
def test_a_healthy_or_unrelated_log_has_no_findings(log):
    assert codes(log) == []


def test_a_vendors_signature_has_a_source():
    assert [name for name, row in ROWS if "vendor" in row and not row.get("source")] == []


@pytest.mark.parametrize(
    "log",
    [
        "warning: manifest_maker: standard file 'setup.py' not found",
        "medium.pt exists, but the SHA256 checksum does not match; re-downloading the file",
    ],
)
def test_a_remark_that_shares_words_with_an_error_has_no_findings(log):
    assert codes(log) == []
