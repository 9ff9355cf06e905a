"""Ends a machine when jobtide asks: `python machine_webhook.py HOST:PORT KEY_FILE COMMAND...`.

COMMAND is run with the node's name and providerID as its last arguments. It must exit with 0 once the
machine is ending, and also if it has gone already.
"""

import base64
import hmac
import json
import subprocess
import sys
import time
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

AGE_MAX_S = 300
BODY_BYTES_MAX = 2**16


class Receiver(BaseHTTPRequestHandler):
    timeout = 10
    key: bytes
    program: list[str]
    ended: set[str]  # the ids of events, since a request is repeated if its answer is lost

    def do_OPTIONS(self) -> None:
        """Before a drain, jobtide checks that it would be heard."""
        self.answer(HTTPStatus.UNAUTHORIZED if self.signed_body() is None else HTTPStatus.NO_CONTENT)

    def do_POST(self) -> None:
        if not (body := self.signed_body()):
            self.answer(HTTPStatus.UNAUTHORIZED)
            return
        event = json.loads(body)
        command = [*self.program, event["data"]["node"], event["data"]["providerID"]]
        if event["id"] in self.ended or subprocess.call(command) == 0:
            self.ended.add(event["id"])
            self.answer(HTTPStatus.NO_CONTENT)
        else:
            self.answer(HTTPStatus.INTERNAL_SERVER_ERROR)

    def signed_body(self) -> bytes | None:
        id, sent, signature = (
            self.headers.get(f"webhook-{each}", "") for each in ("id", "timestamp", "signature")
        )
        size = self.headers.get("Content-Length", "0")
        if not (size.isdecimal() and sent.isdecimal()) or abs(time.time() - int(sent)) > AGE_MAX_S:
            return None
        body = self.rfile.read(min(int(size), BODY_BYTES_MAX))
        expected = b"v1," + base64.b64encode(hmac.digest(self.key, f"{id}.{sent}.".encode() + body, "sha256"))
        return body if hmac.compare_digest(signature.encode(), expected) else None

    def answer(self, status: HTTPStatus) -> None:
        self.send_response(status)
        self.end_headers()


if __name__ == "__main__":
    address, key_file, *Receiver.program = sys.argv[1:]
    Receiver.key, Receiver.ended = Path(key_file).read_bytes().strip(), set()
    host, _, port = address.rpartition(":")
    with HTTPServer((host, int(port)), Receiver) as server:
        print(f"listening on {server.server_port}", flush=True)
        server.serve_forever()
