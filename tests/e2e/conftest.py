import pytest

from tests.connectors.kubernetes.crds import install_crds
from tests.e2e.pool import Pool
from tests.e2e.process import Jobtide
from tests.e2e.scaled_jobs import ScaledJobs


@pytest.fixture
async def scaled_jobs(cluster, api, namespace):
    install_crds(cluster)
    async with ScaledJobs(api, namespace) as made:
        yield made


@pytest.fixture
async def jobtide(cluster, scaled_jobs, tmp_path):
    """Not yet started. Whatever a test does to it, it must log no error."""
    async with Jobtide(cluster.kubeconfig, tmp_path / "jobtide.log") as process:
        yield process
    print(process.log_file.read_text()[-20_000:])
    assert [entry for entry in process.log if entry["level"] == "error"] == []


@pytest.fixture
async def running(jobtide, namespace):
    await jobtide.start("--namespace", namespace)
    return jobtide


@pytest.fixture
async def pool(scaled_jobs, api, namespace):
    """Ask for it before `jobtide`, so that the process has ended when the nodes are cleared away."""
    async with Pool(api, namespace) as made:
        yield made
