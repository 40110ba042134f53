"""A file may hold several machines, and none of them is dropped."""

import json
import re
from pathlib import Path

import pytest

from tests.support.machines import smi_table

MACHINES = {"node01": ("NVIDIA H100", "580.65.06"), "node02": ("Tesla V100", "535.104.05")}
DOCUMENTS = [
    {"schema": 1, "gpus": [{"name": name}], "driver": driver, "platform": "linux-64"}
    for name, driver in MACHINES.values()
]


def behind_pdsh(text_of, hosts=tuple(MACHINES)):
    """Line by line in turn, as they arrive."""
    columns = [
        [f"{host}: {line}" for line in text_of(*machine).splitlines()]
        for host, machine in zip(hosts, MACHINES.values(), strict=True)
    ]
    return "\n".join(line for row in zip(*columns, strict=True) for line in row)


def document(name, driver):
    return json.dumps({"schema": 1, "gpus": [{"name": name}], "driver": driver}, indent=2)


FILES = {
    "a loop": "\n".join(
        f"== {n}\n{json.dumps(each, indent=2)}" for n, each in enumerate(DOCUMENTS)
    ),
    "an array": json.dumps(DOCUMENTS),
    "by name": json.dumps(dict(zip(MACHINES, DOCUMENTS, strict=True))),
    "json and a table": json.dumps(DOCUMENTS[0]) + smi_table("Tesla V100"),
    "pdsh json": behind_pdsh(document),
    "pdsh csv": behind_pdsh("name, driver_version\n{}, {}".format),
    "pdsh csv, driver first": behind_pdsh("driver_version, name\n{1}, {0}".format),
    "pdsh csv, no header": behind_pdsh("{}, {}".format, ("alpha", "beta.example")),
    "pdsh csv, its command": "$ pdsh -a nvidia-smi --query-gpu=index,name,driver_version\n"
    + behind_pdsh("0, {}, {}".format),
    "clush in colour": re.sub(r"(?m)^\w+: ", "\x1b[94m\\g<0>\x1b[0m", behind_pdsh("{}, {}".format)),
    "one host in capitals": behind_pdsh("{}, {}".format, ("gpu1", "Zeus")),
    "all hosts in capitals": behind_pdsh("name, driver_version\n{}, {}".format, ("DGX", "Zeus")),
    "json and text by name": json.dumps({"a": DOCUMENTS[0], "b": "Tesla V100, 535.104.05"}),
    "srun table": behind_pdsh(lambda name, driver: smi_table(name, driver=driver), ("0", "1")),
}


@pytest.fixture
def plan(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(text, words="--framework torch --emit json"):
        Path("nodes").write_text(text)
        return cli(f"{words} --machine nodes")

    return run


@pytest.mark.parametrize("text", FILES.values(), ids=FILES)
def test_every_machine_of_a_file_is_served(plan, text):
    found = json.loads(plan(text).out)
    machines = [(each["gpus"][0]["name"], each["driver"]) for each in found["target"]["machines"]]
    assert machines == list(MACHINES.values())
    assert "7.0" in found["packages"][0]["sass"]
    assert plan(text, "--framework torch --emit pip").out.count("--machine nodes") == 1
    assert "describe different machines" in plan(text, "detect").err


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (FILES["pdsh csv"] + "\nnode03: Segmentation fault", "node03 in nodes names no GPU"),
        (FILES["pdsh csv"] + "\npdsh@head: node03: ssh exited with exit code 255", "node03 in"),
        (FILES["a loop"] + "\nssh: connect to host node03 port 22: No route", "did not answer"),
        (FILES["a loop"] + "\nHost key verification failed.", "did not answer"),
        (json.dumps({"n1": DOCUMENTS[0], "n2": None}), "'n2' is no machine"),
        (json.dumps({"n1": DOCUMENTS[0], "n2": {"unreachable": True}}), "'n2' is no machine"),
        (FILES["an array"][:-30], "its JSON is damaged"),
    ],
)
def test_a_machine_that_is_missing_stops_the_plan(plan, text, said):
    outcome = plan(text)
    assert (outcome.status, said in outcome.err) == (2, True)


def test_a_split_of_one_files_machines_has_commands_that_resolve(plan, cli):
    names = ("Tesla K80", "Tesla K40", "RTX 5090", "B200")
    text = json.dumps([{"gpus": [{"name": name}]} for name in names])
    remedies = json.loads(plan(text).out)["remedies"]
    assert len(remedies) == 2
    assert [cli("", *each["args"]).status for each in remedies] == [0, 0]


@pytest.mark.parametrize(
    "line",
    [
        "<nvidia_smi_log><driver_version>{}</driver_version></nvidia_smi_log>",
        "NVRM version: NVIDIA UNIX x86_64 Kernel Module  {}  Sun",
    ],
)
def test_of_outputs_in_a_row_the_oldest_driver_counts(plan, line):
    text = "\n".join(line.format(driver) for _, driver in MACHINES.values())
    assert json.loads(plan(text, "detect --json").out)["driver"] == "535.104.05"


@pytest.mark.parametrize(
    "text",
    [
        "name, driver_version\nNVIDIA H100, 580.65.06\n[GPU requires reset], 580.65.06",
        "name\nNVIDIA H100\n[GPU requires reset]",
        "NVIDIA H100\n[GPU requires reset]",
        smi_table("NVIDIA H100", "[GPU requires reset]"),
    ],
)
def test_a_gpu_that_has_failed_is_neither_named_so_nor_dropped(plan, text):
    found = json.loads(plan(text, "detect --json").out)
    assert [gpu["name"] for gpu in found["gpus"]] == ["NVIDIA H100", "unnamed NVIDIA GPU"]
    assert "reset it" in found["warnings"][0]["message"]
    assert plan(text).status == 2


def test_a_row_with_other_columns_is_read(plan):
    text = (
        "name, driver_version, memory.total\nNVIDIA H100, 580.65.06, 80 GiB\nTesla V100, 535.104.05"
    )
    assert len(json.loads(plan(text, "detect --json").out)["gpus"]) == 2


def test_a_row_cut_after_its_name_still_counts(plan):
    text = "name, driver_version\nNVIDIA A100-SXM4-80GB, 580.65.06\nTesla V100-SXM2-32GB\n"
    gpus = json.loads(plan(text).out)["target"]["gpus"]
    assert [gpu["compute_capability"] for gpu in gpus] == ["8.0", "7.0"]
