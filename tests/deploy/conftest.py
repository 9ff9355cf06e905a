import pytest

from tests.deploy.helm import helm_program
from tests.deploy.release import Release
from tests.servers.install import NotInstalled
from tests.servers.namespaces import fresh_namespace


@pytest.fixture(autouse=True, scope="session")
def _has_helm():
    try:
        helm_program()
    except NotInstalled as error:
        pytest.skip(str(error))


@pytest.fixture
async def release(cluster, api, tmp_path):
    """Not yet installed."""
    async with fresh_namespace(api) as home, Release(cluster, api, home, tmp_path) as made:
        yield made
