"""A model behind HTTP: one attempt at one request, in any protocol."""

import ssl
import time

import httpx

from coder.models.failures import rejected
from coder.models.messages import ModelError, Reply, Request, Tokens, Transient
from coder.models.prices import Prices
from coder.models.stream import DONE, events, hanging_up
from coder.models.wire import WireProtocol

CONNECT_SECONDS = 15
SILENCE_SECONDS = 900  # a local model may take minutes to read a long prompt
CHECK_ADDRESS = "Check that it runs and that CODER_BASE_URL is right, then run `coder resume`."


def is_untrusted(error: BaseException | None) -> bool:
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None


class RemoteModel:
    def __init__(self, client: httpx.Client, name: str, protocol: WireProtocol, prices: Prices) -> None:
        """The client already carries the server's address and the authentication."""
        self.name = name
        self._own_name = name.partition(":")[2]
        self._client = client
        self._protocol = protocol
        self._prices = prices
        self._server = f"The model's server at {client.base_url.netloc.decode()}"

    @property
    def window(self) -> int | None:
        return self._prices.window

    def cost(self, tokens: Tokens) -> float | None:
        return self._prices.cost(tokens)

    def complete(self, request: Request, seconds: float) -> Reply:
        if seconds <= 0:
            raise TimeoutError
        deadline = time.monotonic() + seconds
        body = self._protocol.body(self._own_name, request)
        try:
            return self._exchange(request, body, deadline)
        except (httpx.HTTPError, Transient) as error:
            if time.monotonic() >= deadline:
                raise TimeoutError from error
            if isinstance(error, Transient):
                raise
            if is_untrusted(error):
                raise ModelError(
                    f"{self._server} has a certificate that is not trusted: {error}\n"
                    "Name your authority's file in SSL_CERT_FILE, then run `coder resume`."
                ) from error
            # A server that took the request and fell silent may be working on it.
            billed = isinstance(error, httpx.ReadTimeout)
            raise Transient(f"{self._server} did not answer: {error}\n{CHECK_ADDRESS}", billed=billed) from error

    def _exchange(self, request: Request, body: bytes, deadline: float) -> Reply:
        seconds = max(min(deadline - time.monotonic(), SILENCE_SECONDS), 0.001)
        with (
            self._client.stream(
                "POST",
                self._protocol.path,
                content=body,
                headers={"Content-Type": "application/json", **self._protocol.headers},
                timeout=httpx.Timeout(seconds, connect=min(seconds, CONNECT_SECONDS)),
            ) as response,
            hanging_up(response, deadline - time.monotonic()),
        ):
            if response.status_code != 200:
                raise rejected(response.status_code, response.headers, next(response.iter_text(1 << 16), ""))
            self._prices.load()
            return self._read(response, request, len(body))

    def _read(self, response: httpx.Response, request: Request, size: int) -> Reply:
        assembly = self._protocol.assembly(request)
        try:
            for event in events(response):
                if event is DONE:
                    assembly.finished = True
                else:
                    assembly.add(event)
            if not assembly.finished:
                raise ValueError("it ended early")
            return assembly.reply(self._own_name, size)
        except (httpx.HTTPError, ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            message = f"{self._server} sent no whole {self._protocol.title} stream: {error}\n{CHECK_ADDRESS}"
            if "html" in response.headers.get("Content-Type", ""):  # some other kind of server
                raise ModelError(message) from error
            raise Transient(message, billed=True) from error
