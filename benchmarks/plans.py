"""The main command, whole process, against the cost of importing resolvelib and packaging."""

import shlex
import tempfile
from collections.abc import Iterator

from benchmarks.harness import GPURESOLVE, Figure, against

MAIN = "--framework torch==1.7.1 --emit conda"
CASES = (
    # What, arguments, exit status, limit
    (f"`gpuresolve {MAIN}`", MAIN, 0, 3),
    ("The same for an A100", f"{MAIN} --gpu A100", 0, 4),
    ("A refusal with remedies", "--framework torch==2.5.1 --gpu 'RTX 5090' --driver 550", 1, 6),
    ("A refusal of every release", "--framework torch --gpu K80 --gpu 'RTX 5090'", 1, 6),
    ("TensorFlow, unpinned", "--framework tensorflow --gpu V100 --driver 580 --emit pip", 0, 4),
    ("JAX, unpinned", "--framework jax --gpu V100 --driver 580 --emit pip", 0, 4),
    (
        "torch with JAX, unpinned",
        "--framework torch --framework jax --gpu A100 --driver 550",
        0,
        10,
    ),
)


def figures() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as cache:
        for what, arguments, status, limit in CASES:
            ratio, megabytes = against(
                [GPURESOLVE, *shlex.split(arguments)],
                runs=41 if arguments == MAIN else 15,  # Its limit is the tightest.
                status=status,
                environment={"GPURESOLVE_CACHE_DIR": "", "XDG_CACHE_HOME": cache},
            )
            yield Figure(what, ratio, "times the import floor", limit)
            if arguments == MAIN:
                yield Figure("Its memory", megabytes, "MB", 60)
