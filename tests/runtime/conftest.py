import shutil

import pytest

from stub_workflow import create_stub_project


@pytest.fixture(scope="session")
def completed_stub_project(tmp_path_factory):
    return create_stub_project(tmp_path_factory.mktemp("stub"))


@pytest.fixture
def stub_project(completed_stub_project, tmp_path):
    """A copy that preserves mtimes and includes `.snakemake`."""
    return shutil.copytree(completed_stub_project, tmp_path / "project")
