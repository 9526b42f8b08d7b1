import tempfile
from pathlib import Path

import pytest

from tests.deploy.conftest import plane  # noqa: F401 (a fixture)
from tests.image.buildah import Buildah, missing_requirements


@pytest.fixture(scope="session", autouse=True)
def buildah():
    """With the image built."""
    if missing := missing_requirements():
        pytest.exit(f"Nothing was tested. Building the image needs {', and '.join(missing)}.", returncode=1)
    with tempfile.TemporaryDirectory(prefix="batchwarden-image-") as folder:
        buildah = Buildah(Path(folder))
        buildah.build()
        yield buildah
