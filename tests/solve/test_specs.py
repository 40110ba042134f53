import pytest

from gpuresolve.catalog.specs import parse_spec
from gpuresolve.errors import InputError


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (" torch == 1.7.1 ", "torch==1.7.1"),
        ("torch===1.7.1", "torch===1.7.1"),
        ("pytorch=1.7.1", "pytorch==1.7.1"),
        ("pytorch=1.7", "pytorch==1.7.*"),
        ("pytorch 1.7.*", "pytorch==1.7.*"),
        ("pytorch=1.7.1=py3.8_cuda11.0.221_cudnn8.0.5_0", "pytorch==1.7.1+cu110"),
        ("pytorch=1.7.1=cuda102py37h4d98c68_1", "pytorch==1.7.1+cu102"),
        ("torchvision=0.8.2=py38_cu92", "torchvision==0.8.2+cu92"),
        ("pytorch=1.7.1=py3.8_cpu_0", "pytorch==1.7.1+cpu"),
        ("jax[cuda12]>=0.4", "jax[cuda12]>=0.4"),
    ],
)
def test_spellings(typed, meant):
    assert str(parse_spec(typed)) == meant


@pytest.mark.parametrize(
    "typed", ["", "torch==", "torch=>2", "torch\n-e .", "pytorch::pytorch", "==2"]
)
def test_malformed(typed):
    with pytest.raises(InputError):
        parse_spec(typed)
