"""Finding the broker of a dead letter, when the ScaledJob has gone."""

from http import HTTPStatus

import pytest

from jobtide.connectors.kubernetes.errors import ApiError
from jobtide.connectors.kubernetes.parameters import ParameterResolver
from jobtide.connectors.kubernetes.resources import CONFIG_MAPS, TRIGGER_AUTHENTICATIONS
from jobtide.controller.routes import Routes
from tests.connectors.kubernetes.samples import HOST, blueprint_of, job_spec, scaled_job, trigger

LOGIN = {"username": "mill", "password": "hunter2"}
AUTHENTICATION = TRIGGER_AUTHENTICATIONS.path("shop", "login")
VALUES = CONFIG_MAPS.path("shop", "values")


class Cluster:
    def __init__(self, **authentication):
        self.now = 0.0
        self.objects = {AUTHENTICATION: {"spec": authentication}, VALUES: {"data": LOGIN}}

    async def get(self, path):
        if path not in self.objects:
            raise ApiError(HTTPStatus.NOT_FOUND, "NotFound", "not found")
        return self.objects[path]

    def routes(self):
        return Routes(ParameterResolver(self, lambda: self.now))


def dispatching(**container):
    triggers = [trigger(authenticationRef={"name": "login"})]
    return blueprint_of(scaled_job(dispatch={}, triggers=triggers, jobTargetRef=job_spec(**container)))


async def test_a_payload_keeps_the_variables_that_an_authentication_object_names():
    cluster = Cluster(env=[{"parameter": key, "name": key} for key in LOGIN])
    blueprint = dispatching(envFrom=[{"configMapRef": {"name": "values"}}])
    packed = (await cluster.routes().of_blueprint(blueprint)).packed
    route = await cluster.routes().of_payload(packed, "shop", "uid-1", None)
    assert route.parameters == {"host": HOST, **LOGIN}


@pytest.mark.parametrize("deleted", [AUTHENTICATION, VALUES])
async def test_credentials_outlast_an_authentication_object_that_goes_with_its_scaled_job(deleted):
    cluster = Cluster(configMapTargetRef=[{"parameter": key, "name": "values", "key": key} for key in LOGIN])
    routes = cluster.routes()
    packed = (await routes.of_blueprint(dispatching())).packed
    del cluster.objects[deleted]
    cluster.now += 60
    route = await routes.of_payload(packed, "shop", "uid-1", None)
    assert route.parameters == {"host": HOST, **LOGIN}


async def test_remembered_credentials_stay_in_their_namespace():
    cluster = Cluster(configMapTargetRef=[{"parameter": key, "name": "values", "key": key} for key in LOGIN])
    routes = cluster.routes()
    packed = (await routes.of_blueprint(dispatching())).packed
    assert (await routes.of_payload(packed, "other", "uid-1", None)).parameters == {"host": HOST}
