"""A model on loopback that answers at once. Replies are encoded beforehand, so every protocol has the same latency."""

import json
import socket
import threading
import time
from collections.abc import Callable, Iterable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from typing import NamedTuple

Step = dict | str  # a call, as `tests.support.model_server.call` makes it, or plain text
Protocol = Callable[[Step, int], bytes]
CHAT_USAGE = {"prompt_tokens": 1000, "completion_tokens": 10, "total_tokens": 1010}
RESPONSES_USAGE = {"input_tokens": 1000, "output_tokens": 10, "total_tokens": 1010}


def _http(body: str, content_type: str = "application/json", status: str = "200 OK") -> bytes:
    data = body.encode()
    return f"HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\nContent-Length: {len(data)}\r\n\r\n".encode() + data


def _chat_choice(step: Step, number: int, field: str) -> dict:
    if isinstance(step, str):
        return {"index": 0, field: {"role": "assistant", "content": step}, "finish_reason": "stop"}
    made = {"index": 0, "id": f"call_{number}", "type": "function", "function": step}
    return {"index": 0, field: {"role": "assistant", "tool_calls": [made]}, "finish_reason": "tool_calls"}


def chat(step: Step, number: int) -> bytes:
    head = {"id": f"reply-{number}", "object": "chat.completion", "model": "scripted"}
    return _http(json.dumps(head | {"choices": [_chat_choice(step, number, "message")], "usage": CHAT_USAGE}))


def streamed_chat(step: Step, number: int) -> bytes:
    head = {"id": f"reply-{number}", "object": "chat.completion.chunk", "model": "scripted"}
    chunks = [head | {"choices": [_chat_choice(step, number, "delta")]}, head | {"choices": [], "usage": CHAT_USAGE}]
    return _http("".join(f"data: {data}\n\n" for data in [*map(json.dumps, chunks), "[DONE]"]), "text/event-stream")


def streamed_responses(step: Step, number: int) -> bytes:
    if isinstance(step, str):
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": step}]}
    else:
        item = {"type": "function_call", "call_id": f"call_{number}", **step}
    events = [
        {"type": "response.created", "response": {"id": f"reply-{number}"}},
        {"type": "response.output_item.done", "output_index": 0, "item": item | {"id": f"item_{number}"}},
        {"type": "response.completed", "response": {"id": f"reply-{number}", "usage": RESPONSES_USAGE}},
    ]
    return _http("".join(f"event: {one['type']}\ndata: {json.dumps(one)}\n\n" for one in events), "text/event-stream")


class Exchange(NamedTuple):
    request: bytes
    received: float
    replied: float

    @property
    def result(self) -> str:
        """The newest tool result in the request."""
        request = json.loads(self.request)
        if "input" in request:
            return str([item["output"] for item in request["input"] if item.get("type") == "function_call_output"][-1])
        return str([message["content"] for message in request["messages"] if message["role"] == "tool"][-1])


def step_seconds(exchanges: list[Exchange]) -> list[float]:
    """From each reply to the next request."""
    return [later.received - earlier.replied for earlier, later in pairwise(exchanges)]


class InstantModel(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script(chat, [])
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def script(self, protocol: Protocol, steps: Iterable[Step], first_number: int = 0) -> list[Exchange]:
        """Returns the list in which these steps' exchanges will be kept."""
        self.replies = iter([protocol(step, number) for number, step in enumerate(steps, first_number)])
        self.exchanges: list[Exchange] = []
        return self.exchanges

    def handle_error(self, request: socket.socket, client_address: object) -> None:
        """An agent may reset its connection as it exits. A lost request shows as a missing exchange."""


class _Handler(BaseHTTPRequestHandler):
    server: InstantModel
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    RUN_OUT = _http('{"error": {"message": "The script has run out."}}', status="400 Bad Request")
    NOT_FOUND = _http("{}", status="404 Not Found")

    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers["Content-Length"]))
        received = time.monotonic()
        if not self.path.endswith(("/chat/completions", "/responses")):
            self.do_GET()
            return
        reply = next(self.server.replies, self.RUN_OUT)
        # Noted before the write, after which the agent may get the processor first.
        self.server.exchanges.append(Exchange(request, received, time.monotonic()))
        self.connection.sendall(reply)

    def do_GET(self) -> None:
        self.connection.sendall(self.NOT_FOUND)
