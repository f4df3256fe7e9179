"""Servers on loopback for a sandbox to reach: a web site, a company proxy, and a shell that tests share."""

import base64
import io
import queue
import socket
import ssl
import subprocess
import threading
import zipfile
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tests.support.git_http import git_backend
from tests.support.project import CODER

BLOCK = bytes(1 << 20)
WHEEL = "greeting-1.0-py3-none-any.whl"


def loopback_settings(*names):
    return "[hosts]\n" + "".join(f'"{name}" = "127.0.0.1"\n' for name in names)


def wheel(package="greeting", version="1.0", requires=()):
    info, requirements = f"{package}-{version}.dist-info", "".join(f"Requires-Dist: {line}\n" for line in requires)
    files = {
        f"{package}.py": "TEXT = 'hello from a wheel'\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {package}\nVersion: {version}\n{requirements}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": "",
    }
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.port = self.server_port
        self.requests = []  # the request line and headers of each
        self.connections = set()
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def process_request(self, request, client_address):
        self.connections.add(client_address)
        super().process_request(request, client_address)

    def process_request_thread(self, request, client_address):
        super().process_request_thread(request, client_address)
        self.connections.discard(client_address)

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""

    def __exit__(self, *error):
        self.closing.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def parse_request(self):
        if parsed := super().parse_request():
            self.server.requests.append((self.requestline, self.headers))
        return parsed

    def reply(self, body=b"", status=200, headers=()):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def body(self):
        if self.headers["Transfer-Encoding"]:
            while size := int(self.rfile.readline(), 16):
                yield self.rfile.read(size)
                self.rfile.readline()
            self.rfile.readline()
            return
        left = int(self.headers["Content-Length"] or 0)
        while left and (data := self.rfile.read(min(left, len(BLOCK)))):
            left -= len(data)
            yield data

    def log_message(self, *arguments):
        pass


class Site(Server):
    """The first part of a path names a `page_` method of Pages. A trustme certificate makes it speak TLS."""

    def __init__(self, certificate=None, repositories=None):
        self.repositories = repositories
        self.tls = certificate and ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        if certificate:
            certificate.configure_cert(self.tls)
        super().__init__(Pages)

    def url(self, name="files.test"):
        return f"{'https' if self.tls else 'http'}://{name}:{self.port}"

    @property
    def hosts(self):
        return [headers["Host"] for _, headers in self.requests]

    def finish_request(self, request, client_address):
        with self.tls.wrap_socket(request, server_side=True) if self.tls else request as connection:
            super().finish_request(connection, client_address)


class Pages(Handler):
    def do_GET(self):
        url = urlsplit(self.path)
        page, _, rest = url.path[1:].partition("/")
        getattr(self, f"page_{page or 'hello'}")(rest, url.query)

    do_POST = do_PUT = do_GET

    def page_hello(self, rest, query):
        self.reply(b"hello\n")

    def page_redirect(self, rest, query):
        self.reply(status=302, headers={"Location": query})

    def page_download(self, mebibytes, query):
        self.reply(headers={"Content-Length": int(mebibytes) * len(BLOCK)})
        for _ in range(int(mebibytes)):
            self.wfile.write(BLOCK)

    def page_upload(self, rest, query):
        self.reply(b"%d\n" % sum(map(len, self.body())))

    def page_echo(self, rest, query):
        """Answers while the request is still arriving."""
        self.reply(headers={"Content-Length": self.headers["Content-Length"]})
        for data in self.body():
            self.wfile.write(data)

    def page_full(self, rest, query):
        self.reply(b"too large\n", 413)

    def page_stubborn(self, rest, query):
        """Keeps the connection open, whatever was asked."""
        self.reply(b"hello\n", headers={"Connection": "keep-alive"})

    def page_deaf(self, rest, query):
        self.server.closing.wait()

    def page_simple(self, rest, query):
        if rest.endswith(WHEEL):
            self.reply(wheel())
        else:
            self.reply(f'<a href="{WHEEL}">{WHEEL}</a>'.encode(), headers={"Content-Type": "text/html"})

    def page_git(self, rest, query):
        body = b"".join(self.body())
        self.reply(*git_backend(self.server.repositories, self.command, f"/{rest}", query, self.headers, body))


class CompanyProxy(Server):
    """Wants a login, and takes every name to mean loopback."""

    PASSWORD = "s3cret@proxy"
    TOKEN = base64.b64encode(f"staff:{PASSWORD}".encode()).decode()

    def __init__(self):
        super().__init__(Relay)
        self.url = f"http://staff:{self.PASSWORD.replace('@', '%40')}@127.0.0.1:{self.port}"


class Relay(Handler):
    def do_GET(self):
        self.close_connection = True
        url = urlsplit(f"//{self.path}" if self.command == "CONNECT" else self.path)
        # Some proxies quote the request in their error pages.
        if self.headers["Proxy-Authorization"] != f"Basic {self.server.TOKEN}":
            return self.reply(self.headers.as_bytes(), 407)
        if url.path == "/unavailable":
            return self.reply(self.headers.as_bytes(), 503)
        with socket.create_connection(("127.0.0.1", url.port)) as origin:
            if self.command == "CONNECT":
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                origin.sendall(f"GET {url.path} HTTP/1.0\r\nHost: {url.netloc}\r\n\r\n".encode())
            threading.Thread(target=copy, args=(self.connection, origin), daemon=True).start()
            return copy(origin, self.connection)

    do_CONNECT = do_TRACE = do_GET


def copy(source, target):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


class Shell(Server):
    """One `coder run` that fetches script after script from here. Grant `authority`, then call `start`."""

    def __init__(self):
        super().__init__(Scripts)
        self.authority = f"shell.test:{self.port}"
        self.scripts, self.outputs = queue.Queue(), queue.Queue()
        self._process = None

    def start(self, project, **env):
        curl = f"curl -sf http://{self.authority}/"
        loop = f"cd /tmp; while {curl} -o script; do timeout 60 bash script >out 2>&1; {curl} -T out; done"
        self._log = project.root.parent / "stderr"
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [CODER, "run", "--", "sh", "-c", loop], cwd=project.root, env=project.env | env, stderr=log
            )

    def __call__(self, script):
        """All that the script printed."""
        self.scripts.put(script)
        while self._process.poll() is None:
            with suppress(queue.Empty):
                return self.outputs.get(timeout=0.2)
        raise AssertionError(f"The sandbox ended: {self.told}")

    def python(self, source):
        return self(f"python - <<'END'\n{source}\nEND")

    @property
    def told(self):
        """What the user has been shown."""
        return self._log.read_text()

    def __exit__(self, *error):
        self.scripts.put(None)
        if self._process:
            self._process.wait()
        super().__exit__()


class Scripts(Handler):
    def do_GET(self):
        script = self.server.scripts.get()
        self.reply((script or "").encode(), 200 if script else 410)

    def do_PUT(self):
        self.server.outputs.put(b"".join(self.body()).decode(errors="replace"))
        self.reply()
