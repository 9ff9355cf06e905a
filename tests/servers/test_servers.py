import asyncio
import ssl

import aio_pika
import pytest

from tests.servers.api import ApiError
from tests.servers.proxy import Proxy
from tests.servers.waiting import eventually


async def test_a_refusal_carries_the_api_servers_message(api, namespace):
    with pytest.raises(ApiError, match=r'404: jobs\.batch "absent" not found'):
        await api.get(f"/apis/batch/v1/namespaces/{namespace}/jobs/absent")


async def test_tls_takes_a_password_or_a_client_certificate(rabbitmq, tmp_path):
    anonymous = ssl.create_default_context(cadata=rabbitmq.ca_pem)
    identified = ssl.create_default_context(cadata=rabbitmq.ca_pem)
    (tmp_path / "client.pem").write_text(rabbitmq.client_cert_pem + rabbitmq.client_key_pem)
    identified.load_cert_chain(tmp_path / "client.pem")
    external_url = f"amqps://127.0.0.1:{rabbitmq.tls_port}/?auth=external"

    def tls_users():
        return {each["user"] for each in rabbitmq.manage("GET", "connections") if each.get("ssl")}

    async with (
        await aio_pika.connect(rabbitmq.tls_url, ssl_context=anonymous),
        await aio_pika.connect(external_url, ssl_context=identified),
    ):
        assert await eventually(lambda: tls_users() >= {rabbitmq.user, rabbitmq.certificate_user})


async def test_the_proxy_refuses_freezes_and_cuts(rabbitmq):
    async with Proxy(rabbitmq.port, up=False) as proxy:
        url = proxy.reroute(rabbitmq.url)
        with pytest.raises(ConnectionError):
            await aio_pika.connect(url)

        await proxy.up()
        connection = await aio_pika.connect(url)
        assert proxy.connections == 1

        proxy.freeze()
        opening = asyncio.ensure_future(connection.channel())
        await asyncio.sleep(0.3)
        assert not opening.done()
        proxy.thaw()
        channel = await opening

        await proxy.cut()
        assert proxy.connections == 0
        await eventually(lambda: channel.is_closed)

        await (await aio_pika.connect(url)).close()
        await eventually(lambda: proxy.connections == 0)
