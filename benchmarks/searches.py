"""Deep searches and refusals beside uv, from empty caches. They need the package index."""

import statistics
import tempfile
from collections.abc import Iterator

from benchmarks.harness import Figure
from benchmarks.locking import MOST_MEGABYTES, Bench
from gpuresolve.index_config import IndexConfig
from gpuresolve.net.settings import get_index_urls

_RUNS = 3
# Each with the status that both tools must end in.
_SEARCHES = (
    ("boto3 urllib3<1.25", 0),
    ("boto3 urllib3<1.25 torch sagemaker", 1),
    ("boto3>=1.30 urllib3<1.25", 1),
    ("langchain openai gradio pydantic<2", 0),
    ("torch transformers datasets accelerate peft huggingface-hub<0.17", 0),
    # What Mask R-CNN asked for in 2019.
    (
        "tensorflow==1.5 keras==2.1.0 numpy<1.17 scipy pillow cython matplotlib scikit-image "
        "opencv-python h5py imgaug ipython[all]",
        1,
    ),
)


def figures() -> Iterator[Figure]:
    index = get_index_urls(IndexConfig(inherit=True))[0]
    for requirements, status in _SEARCHES:
        with tempfile.TemporaryDirectory() as scratch:
            # uv may not build, so neither tool reads source archives.
            lines = ["--only-binary :all:", *requirements.split()]
            pairs = Bench(scratch, index, lines, status).race(cold=True, runs=_RUNS)
        what = f"{'Refuse' if status else 'Lock'} `{requirements}`"
        cpu = statistics.median(ours.cpu_seconds / uvs.cpu_seconds for ours, uvs in pairs)
        wall = statistics.median(ours.seconds / uvs.seconds for ours, uvs in pairs)
        yield Figure(f"{what}, CPU time against uv", cpu, "x", 3)
        yield Figure("Its wall time against uv", wall, "x")
        yield Figure("Its memory", max(ours.megabytes for ours, _ in pairs), "MB", MOST_MEGABYTES)
