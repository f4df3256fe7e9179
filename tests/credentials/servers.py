"""A service whose tokens really expire, and whose refresh tokens work once."""

import json
import os
import signal
import threading
import time
from urllib.parse import parse_qsl

from tests.support.git_http import git_backend
from tests.support.model_server import finish, run, streamed
from tests.support.project import eventually
from tests.support.web import Handler, Server

FIRST_REFRESH = "planted-refresh-0"


class Guarded(Server):
    def __init__(self, tls=None):
        self.tls = tls
        super().__init__(GuardedHandler)
        self.url = f"http://127.0.0.1:{self.port}"
        self.lock = threading.Lock()
        self.lifetime = 600
        self.tokens = {}  # each with its expiry
        self.refresh_token = FIRST_REFRESH
        self.refreshes = []  # the status of each
        self.outages = 0
        self.before_refresh = lambda: False
        self.revoked = []
        self.alerts = []
        self.prompts = []
        self.is_done = lambda: True
        self.release = threading.Event()
        self.repositories = None

    def get_request(self):
        connection, address = super().get_request()
        return (self.tls.wrap_socket(connection, server_side=True) if self.tls else connection), address

    def table(self):
        return {"source": "refresh-token", "token_url": f"{self.url}/token", "revocation_url": f"{self.url}/revoke"}

    def refresh(self, form):
        if self.before_refresh():
            return b"{}", 503
        with self.lock:
            if self.outages:
                self.outages -= 1
                status, answer = 503, {}
            elif form["refresh_token"] != self.refresh_token:
                status, answer, self.refresh_token = 400, {"error": "invalid_grant"}, None
            else:
                number = len(self.refreshes) + 1
                self.refresh_token, token = f"planted-refresh-{number}", f"planted-access-{number}"
                self.tokens[token] = time.time() + self.lifetime
                status = 200
                answer = {"access_token": token, "expires_in": self.lifetime, "refresh_token": self.refresh_token}
            self.refreshes.append(status)
        return json.dumps(answer).encode(), status


class GuardedHandler(Handler):
    def do_POST(self):
        server, body = self.server, b"".join(self.body())
        shown = self.headers["Authorization"] or ""
        if self.path == "/token":
            self.reply(*server.refresh(dict(parse_qsl(body.decode()))))
        elif self.path == "/revoke":
            server.revoked.append(dict(parse_qsl(body.decode()))["token"])
            self.reply()
        elif self.path == "/alert":
            server.alerts.append(json.loads(body))
            self.reply()
        elif self.path == "/open":
            self.reply(shown.encode())
        elif server.tokens.get(shown.removeprefix("Bearer "), 0) <= time.time():
            self.reply(f"{shown} is not valid".encode(), 401)
        elif self.path == "/v1/chat/completions":
            server.prompts.append(body.decode())
            turn = body.count(b'"tool_call_id"')
            step = finish() if turn and server.is_done() else run(f"env; sleep 0.7; echo {turn}")
            made = streamed(step, turn, len(body))
            self.reply(made.body, headers=made.headers)
        elif self.path == "/slow":
            self.reply(b"first", headers={"Content-Length": 9})
            server.release.wait(60)
            self.wfile.write(b"last")
        elif self.path == "/cut":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n")
            self.close_connection = True
        elif self.path == "/moved":
            self.reply(status=302, headers={"Location": "/open"})
        elif ".git/" in self.path:
            self.git(body)
        else:
            self.reply(body or b"ok")

    do_GET = do_POST

    def git(self, body):
        path, _, query = self.path.partition("?")
        content, status, headers = git_backend(self.server.repositories, self.command, path, query, self.headers, body)
        assert status == 200, content
        self.reply(content, headers=list(headers.items()))


def kill_between_refreshes(server, status, after):
    """As it asks for a token. A kill after the answer would lose the rotated token, which no client can prevent."""

    def kill():
        server.before_refresh = lambda: False
        os.kill(pid, signal.SIGKILL)
        killed.set()
        return True

    eventually(lambda: len(server.refreshes) >= after, 200)
    pid, killed = status()["pid"], threading.Event()
    server.before_refresh = kill
    assert killed.wait(60)


def files_with(secret, folder):
    return [path for path in folder.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()]
