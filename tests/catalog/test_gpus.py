import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuresolve.catalog.data import find_bundled_folder
from gpuresolve.catalog.gpus import (
    find_gpu,
    find_model_name,
    format_gpu_option,
    identify,
    list_models,
    needs_arm,
    parse_gpu,
)
from gpuresolve.catalog.instances import find_instance, load_instances
from gpuresolve.errors import InputError
from gpuresolve.model.candidate import Grade
from gpuresolve.model.target import Vendor
from gpuresolve.model.versions import Arch
from gpuresolve.vendors.nvidia.tables import load_capabilities
from tests.support.shared import SHARED, needs_shared
from tools.compile_gpus import compile_tables

NAMES = {
    "2.1": ["GTX 550 Ti"],
    "3.5": ["GTX TITAN", "Tesla K20", "K40", "Tesla K40m"],
    "3.7": ["K80", "nvidia-tesla-k80"],
    "5.0": ["GTX 960M", "GTX 960 laptop"],
    "5.2": ["980", "GTX 960", "GTX TITAN X", "M60"],
    "5.3": ["NVIDIA Tegra X1", "NVIDIA Jetson Nano Developer Kit"],
    "6.0": ["NvidiaTeslaP100", "Tesla P100-PCIE..."],
    "6.1": ["GTX1080ti", "GeForce GTX 108...", "MX 150", "P4"],
    "7.0": ["Tesla V100", "GRID V100DX-16Q", "TITAN V"],
    "7.5": ["2080Ti", "T4", "2070S", "Quadro RTX 6000", "NVIDIA GeForce RTX 2080 ..."],
    "8.0": ["A100", "A100-SXM4-80GB", "Tesla A100", "NVIDIA A100 80G...", "A100 MIG 1g.5gb"],
    "8.6": [
        "A10",
        "a10g",
        "rtx3090",
        "ASUS RTX 3090",
        "A1000",
        "NVIDIA A10-24Q",
        "sm_86",
        "8.6",
        "86",
    ],
    "8.7": [
        "Jetson Orin",
        "Orin (nvgpu)",
        "Jetson Orin Nano Engineering Reference Developer Kit Super",
    ],
    "8.9": ["4090", "RTX 4060 Laptop GPU", "4080 RTX", "RTX6000Ada", "L4", "4090D", "L40S-48Q"],
    "9.0": ["H100 NVL", "h100sxm", "H-100", "sm_90a"],
    "12.0": ["5060 Ti", "NVIDIA RTX PRO 6000 Blac...", "compute_120"],
    "12.1": ["DGX Spark (GB10)"],
}


@pytest.mark.parametrize(("capability", "names"), NAMES.items())
def test_names_as_people_type_them(capability, names):
    found = {gpu.name: str(gpu.capability) for gpu in map(parse_gpu, names)}
    assert found == dict.fromkeys(names, capability)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("RTX 6000", ["7.5", "8.9", "12.0"]),
        ("TITAN X", ["5.2", "6.1"]),
        ("GT 730", ["2.1", "3.0", "3.5"]),
        ("NVIDIA GeForce RTX 3050 ...", ["8.6", "8.9"]),
    ],
)
def test_an_ambiguous_name_keeps_its_meanings(name, expected):
    gpu = parse_gpu(name)
    assert gpu.capability is None
    assert [str(meaning.capability) for meaning in gpu.alternatives] == expected
    assert [parse_gpu(format_gpu_option(each)).capability for each in gpu.alternatives] == [
        each.capability for each in gpu.alternatives
    ]


@pytest.mark.parametrize(
    ("typo", "meant"), [("RTX 3009", "RTX 3090"), ("GTX 3090", "RTX 3090"), ("H10O", "H100")]
)
def test_a_typo_gets_suggestions(typo, meant):
    with pytest.raises(InputError, match=typo) as caught:
        parse_gpu(typo)
    assert meant in caught.value.hint


@pytest.mark.parametrize("text", ["", "...", "RTX", "Ada", "8.5", "sm_999", "V10", "RTX 5080 Ti"])
def test_nothing_is_guessed(text):
    assert find_gpu(text) is None


def test_every_known_name_finds_itself():
    for model in list_models():
        gpu = parse_gpu(f"NVIDIA {model.name}")
        assert model.capability in [each.capability for each in gpu.alternatives or (gpu,)], model
        assert model.capability in load_capabilities()


def test_a_stated_capability_beats_the_id_and_the_id_the_name():
    assert identify("GeForce GT 730", device_id="0F02").capability == Arch(2, 1)
    assert identify("Tesla T4", Arch(8, 0), "1eb8").capability == Arch(8, 0)
    assert identify("Tesla T4", device_id="ffff").capability == Arch(7, 5)


def test_the_option_is_the_name_where_that_gives_the_same_gpu():
    assert format_gpu_option(identify("Tesla T4", Arch(7, 5))) == "Tesla T4"
    assert format_gpu_option(identify("Graphics Device", device_id="2184")) == "7.5"


def test_a_model_that_drivers_dropped_early():
    assert parse_gpu("GRID K2").last_branch == 367
    assert parse_gpu("GRID K520").last_branch is None


def test_gpus_that_come_with_an_arm_cpu():
    names = ["Jetson Orin", "8.7", "GB10", "GH200", "B200", "9.0", "T4"]
    assert [name for name in names if needs_arm(parse_gpu(name))] == names[:4]


@given(st.text())
def test_any_text_gives_a_one_line_name(text):
    assert identify(text).name.isprintable()


@pytest.mark.parametrize(
    ("name", "capability", "count", "arm"),
    [
        ("p4d.24xlarge", "8.0", 8, False),
        ("ml.p3.2xlarge", "7.0", 1, False),
        ("g5g.xlarge", "7.5", 1, True),
        ("g6f.large", "8.9", 1, False),
        ("a3-megagpu-8g", "9.0", 8, False),
        ("NC6", "3.7", 1, False),
        ("Standard_ND128isr_NDR_GB200_v6", "10.0", 1, True),
    ],
)
def test_instance_types(name, capability, count, arm):
    instance = find_instance(name)
    assert [str(gpu.capability) for gpu in instance.gpus] == [capability] * count
    assert instance.arm is arm


@pytest.mark.parametrize("vendor", [Vendor.NVIDIA, Vendor.AMD])
def test_every_instance_type_has_a_known_gpu(vendor):
    for name, row in load_instances(vendor).items():
        gpu = find_instance(name).gpus[0]
        assert (gpu.vendor, bool(gpu.arch)) == (vendor, True), name
        assert Grade(row["grade"])
        assert row.get("source") or row["sources"]


@pytest.mark.parametrize(
    "table",
    [
        "nvidia/instances",
        *(f"{v}/{t}" for v in ("nvidia", "amd", "intel") for t in ("gpus", "pci")),
    ],
)
def test_every_record_has_a_grade_and_a_source(table):
    lines = (find_bundled_folder() / f"{table}.jsonl").read_text().splitlines()
    header, *records = map(json.loads, lines)
    assert header["format"] == 1
    for record in records:
        assert Grade(record["grade"])
        assert [header["sources"][number] for number in record["sources"]]


@needs_shared
def test_the_tables_are_what_the_compiler_writes():
    for name, text in compile_tables(SHARED / "data").items():
        assert (find_bundled_folder() / name).read_text() == text


@pytest.mark.parametrize(
    ("name", "model"),
    [("k40m", "Tesla K40m"), ("Tesla-K20c", "Tesla K20c"), ("k20", "Tesla K20"), ("k40", None)],
)
def test_a_model_keeps_the_letter_that_it_was_named_with(name, model):
    assert find_model_name(find_gpu(name)) == model
