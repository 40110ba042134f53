import pytest

import gpuresolve


def test_resolve_and_render(cli):
    plan = gpuresolve.resolve("torch==1.7.1", gpuresolve.describe_target("A100"), "conda")
    assert (plan.builds[0].variant, str(plan.cudnn), plan.python) == ("cu110", "8.0.5", "3.9")
    emitted = cli("--framework torch==1.7.1 --gpu A100 --emit conda").out
    assert gpuresolve.render(plan, "conda") == emitted
    with pytest.raises(gpuresolve.InputError, match="needs a plan for pip"):
        gpuresolve.render(plan, "pip")


def test_a_refusal_is_an_exception_with_remedies():
    with pytest.raises(gpuresolve.NoPlanError, match="gpu-too-new") as raised:
        gpuresolve.resolve(["torch==2.5.1"], gpuresolve.describe_target(["RTX 5090"]))
    assert "torch==2.7.0" in raised.value.refusal.remedies[0].args


@pytest.mark.parametrize(("specs", "route"), [([], "pip"), (["numpy"], "pip"), (["torch"], "apt")])
def test_bad_input(specs, route):
    with pytest.raises(gpuresolve.InputError):
        gpuresolve.resolve(specs, gpuresolve.Target(), route)


def test_every_exported_name_exists():
    assert all(callable(getattr(gpuresolve, name)) for name in gpuresolve.__all__)


@pytest.mark.parametrize(
    "call",
    [
        lambda: gpuresolve.describe_target("A100", python=3.10),
        lambda: gpuresolve.describe_target(8.6),
        lambda: gpuresolve.resolve("torch", "A100"),
        lambda: gpuresolve.Client().resolve("torch", gpuresolve.Target(), cuda=11.8),
        lambda: gpuresolve.Client(timeout=-1),
    ],
)
def test_an_argument_of_the_wrong_kind_is_bad_input(call):
    with pytest.raises(gpuresolve.InputError):
        call()
