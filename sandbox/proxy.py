"""The HTTP proxy at the host's end of a tunnel. It follows no redirect and never reads inside TLS."""

import base64
import socket
import ssl
import urllib.request
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol
from urllib.parse import SplitResult, unquote, urlsplit

import h11

from sandbox.guest.tunnel import Tunnel

DIAL_SECONDS = 20
MAX_HELLO = 64 << 10
TLS_HANDSHAKE = b"\x16"
HOP_HEADERS = {b"host", b"connection", b"proxy-connection", b"proxy-authorization", b"upgrade", b"keep-alive"}


class Refused(Exception):
    """The reason goes to the program that asked."""


@dataclass(frozen=True)
class Destination:
    host: str
    port: int
    addresses: Sequence[str]  # resolved once and checked; may be empty behind an upstream proxy


class Gatekeeper(Protocol):
    def admit(self, authority: str, default_port: int) -> Destination:
        """Raises Refused."""

    def note(self, host: str, port: int, refusal: str) -> None:
        """Learn that an admitted connection was refused after all."""


def upstream_proxy(host: str, scheme: str) -> SplitResult | None:
    url = urllib.request.getproxies().get(scheme)
    if not url or urllib.request.proxy_bypass(host):
        return None
    return urlsplit(url if "//" in url else f"http://{url}")


def proxy_headers(proxy: SplitResult) -> list[tuple[bytes, bytes]]:
    if proxy.username is None:
        return []
    secret = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}".encode()
    return [(b"Proxy-Authorization", b"Basic " + base64.b64encode(secret))]


def next_event(connection: h11.Connection, receive: Callable[[], bytes]) -> object:
    while (event := connection.next_event()) is h11.NEED_DATA:
        connection.receive_data(receive())
    return event


def dial(destination: Destination, proxy: SplitResult | None) -> socket.socket:
    if proxy and proxy.scheme != "http":
        raise Refused(f"the host's proxy is {proxy.scheme}://, and only an http:// proxy can be used")
    targets = [(proxy.hostname, proxy.port or 80)] if proxy else [(a, destination.port) for a in destination.addresses]
    failure = OSError("it has no address")
    for target in targets:
        try:
            server = socket.create_connection(target, DIAL_SECONDS)
        except OSError as error:
            failure = error
        else:
            server.settimeout(None)
            server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return server
    raise Refused(f"it could not be reached ({failure})")


def server_name(hello: bytes, receive: Callable[[], bytes]) -> tuple[str | None, bytes]:
    """The name in a TLS ClientHello as OpenSSL reads it, and all the bytes that were taken."""
    names: list[str | None] = []
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.sni_callback = lambda _socket, name, _context: names.append(name)
    incoming = ssl.MemoryBIO()
    handshake = context.wrap_bio(incoming, ssl.MemoryBIO(), server_side=True)
    data = hello
    while data and len(hello) <= MAX_HELLO:
        incoming.write(data)
        with suppress(ssl.SSLError):
            try:
                handshake.do_handshake()
            except ssl.SSLWantReadError:
                hello += (data := receive())
                continue
        break
    return names[0] if names else None, hello


class Exchange:
    """One connection from the sandbox: a CONNECT tunnel or one plain request."""

    def __init__(self, gatekeeper: Gatekeeper, tunnel: Tunnel) -> None:
        self._gatekeeper = gatekeeper
        self._tunnel = tunnel
        self._client = h11.Connection(h11.SERVER)

    def serve(self) -> None:
        destination = None
        try:
            request = next_event(self._client, self._tunnel.receive)
            if not isinstance(request, h11.Request):
                return
            target = request.target.decode()
            if request.method == b"CONNECT":
                destination = self._gatekeeper.admit(target, 443)
                self._connect(destination)
            elif (url := urlsplit(target)).scheme == "http":
                destination = self._gatekeeper.admit(url.netloc, 80)
                self._forward(request, destination, target[len("http://" + url.netloc) :] or "/")
            else:
                raise Refused("only http:// requests and CONNECT are carried")
        except (Refused, h11.ProtocolError, ValueError) as refusal:
            if destination:
                self._gatekeeper.note(destination.host, destination.port, str(refusal))
            body = f"coder refused this connection: {refusal}\n".encode(errors="replace")
            head = b"HTTP/1.1 403 Refused by coder\r\nContent-Length: %d\r\nConnection: close\r\n\r\n" % len(body)
            self._tunnel.send(head + body)

    def _connect(self, destination: Destination) -> None:
        early = self._client.trailing_data[0]
        self._tunnel.send(b"HTTP/1.1 200 Connected\r\n\r\n")
        if not (first := early or self._tunnel.receive()):
            return
        if not first.startswith(TLS_HANDSHAKE):
            self._forward_tunnelled(first, destination)
            return
        name, hello = server_name(first, self._tunnel.receive)
        # Many sites share an address, and the TLS name picks among them.
        if (name or "").lower() != destination.host:
            raise Refused(f"its TLS server name is {name or 'missing'}, not {destination.host}")
        proxy = upstream_proxy(destination.host, "https")
        with dial(destination, proxy) as server:
            if proxy:
                self._connect_upstream(server, destination, proxy)
            server.sendall(hello)
            self._tunnel.splice(server)

    def _forward_tunnelled(self, first: bytes, destination: Destination) -> None:
        """Some clients use CONNECT for plain HTTP too."""
        self._client = h11.Connection(h11.SERVER)
        self._client.receive_data(first)
        request = next_event(self._client, self._tunnel.receive)
        if not isinstance(request, h11.Request) or not request.target.startswith(b"/"):
            raise Refused("only TLS and HTTP are carried")
        self._forward(request, destination, request.target.decode())

    @staticmethod
    def _connect_upstream(server: socket.socket, destination: Destination, proxy: SplitResult) -> None:
        authority = f"{destination.host}:{destination.port}".encode()
        upstream = h11.Connection(h11.CLIENT)
        headers = [(b"Host", authority), *proxy_headers(proxy)]
        server.sendall(upstream.send(h11.Request(method="CONNECT", target=authority, headers=headers)))
        response = next_event(upstream, lambda: server.recv(4096))
        if not isinstance(response, h11.Response) or response.status_code != 200:
            raise Refused(f"the host's proxy answered {getattr(response, 'status_code', 'nothing')}")

    def _forward(self, request: h11.Request, destination: Destination, path: str) -> None:
        """Exactly one request, with the Host that was admitted, whatever the client wrote."""
        authority = destination.host if destination.port == 80 else f"{destination.host}:{destination.port}"
        if not path.startswith("/"):
            path = f"/{path}"
        headers = [(b"Host", authority.encode()), (b"Connection", b"close")]
        headers += [(name, value) for name, value in request.headers.raw_items() if name.lower() not in HOP_HEADERS]
        if proxy := upstream_proxy(destination.host, "http"):
            path, headers = f"http://{authority}{path}", headers + proxy_headers(proxy)
            # A proxy echoes the request to TRACE, its own password included.
            if request.method.upper() == b"TRACE":
                raise Refused("TRACE is not carried")
        upstream = h11.Connection(h11.CLIENT)
        with dial(destination, proxy) as server:
            server.sendall(upstream.send(h11.Request(method=request.method, target=path, headers=headers)))
            while isinstance(event := next_event(self._client, self._tunnel.receive), h11.Data):
                server.sendall(upstream.send(event))
            server.sendall(upstream.send(h11.EndOfMessage()))
            self._tunnel.splice(server, discard=True)
