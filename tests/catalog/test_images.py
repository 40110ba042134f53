from packaging.version import Version

from gpuresolve.catalog import images
from gpuresolve.catalog.data import load_table
from tests.support.shared import SHARED, needs_shared


def test_each_python_has_an_image_whose_glibc_loads_old_libraries():
    for python in ["2.7", *(f"3.{minor}" for minor in range(5, 15))]:
        image = images.find_python_image(python)
        assert image.reference == f"python:{python}-slim-{image.system}"
        assert Version("2.28") <= image.glibc < Version("2.41")
    assert images.find_python_image("3.13t") is None


def test_the_smallest_cuda_image_that_has_what_is_asked():
    image = images.find_cuda_image(Version("11.2.2"), cudnn=True)
    assert image.reference == "nvidia/cuda:11.2.2-cudnn8-runtime-ubuntu20.04"
    assert (image.cudnn, image.glibc) == (Version("8.1.1"), Version("2.31"))
    assert images.find_cuda_image(Version("11.2"), devel=True).devel
    assert not images.find_cuda_image(Version("13.1")).devel
    assert images.find_cuda_image(Version("13.1"), cudnn=True).devel
    assert images.find_cuda_image(Version("10.2")) is None


def test_every_image_has_a_source():
    pythons = map(images.find_python_image, load_table("images")["python"])
    for image in [
        *pythons,
        *images.list_cuda_images(),
        images.get_debian_image(),
        images.get_micromamba_image(),
    ]:
        assert image.evidence.source
        assert (image.cudnn is not None) == ("cudnn" in image.reference)


@needs_shared
def test_no_cuda_tag_is_one_that_was_deleted():
    lines = (SHARED / "data/nvidia/docker_tags.csv").read_text().splitlines()
    existing = {f"nvidia/cuda:{line.split(',')[0]}" for line in lines if ",delisted," not in line}
    unlisted = [image for image in images.list_cuda_images() if image.reference not in existing]
    assert all("public Dockerfiles" in image.evidence.source for image in unlisted)
    assert len(unlisted) <= 1
