import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuresolve.errors import InputError
from gpuresolve.manifests.docker.dockerfile import parse_dockerfile
from gpuresolve.manifests.formats import is_dockerfile


@pytest.fixture(autouse=True)
def context(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "deps").mkdir()
    (tmp_path / "deps/gpu.txt").write_text("torch==1.7.1\n")
    (tmp_path / "deps/env.yml").write_text("dependencies: [pytorch=1.7.1]\n")
    (tmp_path / "setup.sh").write_text("#!/bin/sh\npip install torch==1.7.1\nsh setup.sh.bak\n")
    (tmp_path / "pyproject.toml").write_text("[project]\ndependencies = ['torch==1.7.1']")


def read(text, target=None, **build_args):
    return parse_dockerfile(text, "Dockerfile", "linux-64", build_args, target)


def wheels(stage):
    return [str(each.requirement) for step in stage.steps for each in step.manifest.requirements]


@pytest.mark.parametrize(
    "text",
    [
        "RUN pip install torch==1.7.1",
        "run /opt/venv/bin/pip3 --no-cache-dir install -qU --timeout 60 'torch==1.7.1' 2>&1 >log",
        "RUN sudo -H python3.8 -m pip install torch==1.7.1 || pip install torch==1.6.0",
        'RUN ["python", "-m", "pip", "install", "torch==1.7.1"]',
        "RUN bash -lc 'pip install torch==1.7.1'",
        "RUN conda run -n app pip install torch==1.7.1",
        "RUN --mount=type=cache,target=/c \\\n  uv pip install --system -p 3.8 torch==1.7.1",
        "RUN echo 'pip install numpy' && (pip install torch==1.7.1) # pip install six",
        "ARG V=1.7.1\nRUN pip install torch==${V}",
        "ENV V 1.7.1\nRUN pip install torch==$V",
        "RUN pip install torch==${V:-1.7.1}",
        "ARG V=1-7-1\nRUN pip install torch==${V//-/.}",
        'RUN PIP="python -m pip install" && $PIP torch==1.7.1',
        "RUN <<EOF\nset -e\npip install torch==1.7.1\nEOF",
        "RUN cat <<EOF >x\npip install six\nEOF\nRUN pip install torch==1.7.1",
        "RUN python -c 'print(1<<x)' && pip install torch==1.7.1",
        "COPY deps/gpu.txt /tmp/r.txt\nRUN pip install -r /tmp/r.txt",
        'WORKDIR /app\nCOPY --chown=1 ["deps/*.txt", "./"]\nRUN pip install --requirement=gpu.txt',
        "COPY . /src\nRUN cd /src/deps && pip install -rgpu.txt",
        "RUN --mount=type=bind,source=deps,target=/d pip install -r /d/gpu.txt",
        "COPY . .\nRUN pip install -e .",
        "COPY pyproject.toml .\nRUN uv sync --frozen",
        "COPY setup.sh /\nRUN chmod +x /setup.sh && /setup.sh",
    ],
)
def test_ways_to_install(text):
    stage = read(f"FROM base\n{text}")
    assert (wheels(stage), stage.skipped) == (["torch==1.7.1"], [])


def test_each_word_keeps_its_line():
    text = "FROM base\nRUN pip install \\\n  # why\n\n  six \\  \n  torch\n"
    assert [each.origin.line for each in read(text).steps[0].manifest.requirements] == [5, 6]


def test_an_unquoted_bound_is_a_redirection():
    assert wheels(read("FROM base\nRUN pip install torch>=1.7")) == ["torch"]


def test_settings_reach_the_installers():
    text = """
        FROM base
        ENV PIP_EXTRA_INDEX_URL="https://a.example https://b.example"
        RUN pip config set global.index-url https://c.example && conda config --add channels pytorch
        RUN pip install torch && CONDA_OVERRIDE_CUDA=12 conda install -yc nvidia pytorch
        """
    pip, conda = read(text).steps
    assert pip.manifest.index_url.value == "https://c.example"
    assert len(pip.manifest.extra_index_urls) == 2
    assert [each.value for each in conda.manifest.channels] == ["nvidia", "pytorch", "defaults"]
    assert conda.detects_driver


def test_an_environment_file():
    stage = read("FROM base\nCOPY deps/env.yml .\nRUN mamba env create -f env.yml")
    assert str(stage.steps[0].manifest.conda[0].origin) == "deps/env.yml:1"


STAGES = """
    ARG TAG=1
    FROM base:$TAG AS Build
    RUN pip install torch
    FROM build AS test
    RUN pip install pytest
    FROM slim
    COPY --from=build {}
    """


def test_stages():
    assert wheels(read(STAGES.format("/opt/venv /opt/venv"))) == ["torch"]
    assert wheels(read(STAGES.format("/app/model.onnx ."))) == []
    stage = read(STAGES.format("a b"), "test", TAG="2")
    assert (stage.base.value, wheels(stage)) == ("base:2", ["torch", "pytest"])


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("RUN pip install torch==$VERSION", "is unknown"),
        ("RUN pip install $(cat deps/gpu.txt)", "is unknown"),
        ("RUN pip install /tmp/ours.whl", "is not a wheel's name"),
        ("RUN pip install -r deps/gpu.txt", "is not among the files copied"),
        ('RUN if [ "$A" ]; then pip install torch; fi', "depends on a condition"),
    ],
)
def test_what_cannot_be_followed_is_said(text, why):
    stage = read(f"FROM base\n{text}")
    assert (wheels(stage), why in stage.skipped[0].value) == ([], True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# nothing", "has no FROM"),
        ("RUN true", "Dockerfile:1: RUN comes before any FROM"),
        ("FROM a\nRUN pip install\n  torch", "Dockerfile:3: 'torch' is not an instruction"),
        ("FROM a\nRUN echo 'x", "Dockerfile:2: a quotation mark is not closed"),
        ("FROM a\nRUN <<EOF\ntrue", "no line ends the here-document"),
        ("FROM a\nENV A=xx\n" + "ENV A=$A$A\n" * 40, "variables expand to more than"),
        ("FROM a\n" * 300, "more than 200 stages"),
    ],
    ids=range(7),
)
def test_bad_dockerfiles(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_it_is_known_by_name_or_content():
    assert is_dockerfile("", "docker/gpu.Dockerfile")
    assert is_dockerfile("Mine:\n```\n  from python:3.12 as x\n```", "-")
    assert not is_dockerfile("torch\n# from here\n", "dockerfile-requirements.txt")


WORDS = [*"'\"\\\n$(){}<>|&;#=[] ", "RUN ", "ENV ", "ARG ", "COPY ", "FROM ", "pip install ", "-r "]


@given(st.lists(st.sampled_from([*WORDS, "conda ", "install ", "--from=0 ", "a", "."])))
def test_any_text_is_read_or_refused(words):
    with contextlib.suppress(InputError):
        assert read("FROM base\nRUN " + "".join(words)).base.origin.path == "Dockerfile"
