"""The Chat Completions protocol, streamed."""

import json
import time
from collections.abc import Iterator
from typing import Any

import httpx

from coder.models.messages import Message, ModelError, Reply, Request, Tokens, ToolCall

Json = dict[str, Any]

MAX_REPLY_BYTES = 64 << 20
REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details")
NEXT_STEPS = {
    401: "Check the API key",
    403: "Check the API key",
    404: "Check CODER_MODEL and CODER_BASE_URL",
    429: "Wait, or check the account's quota",
}


def wire_message(message: Message) -> Json:
    wire: Json = {"role": message.role, "content": message.text, **message.native}
    if message.call_id is not None:
        wire["tool_call_id"] = message.call_id
    if message.calls:
        wire["content"] = message.text or None
        wire["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": sendable(call.arguments)}}
            | call.native
            for call in message.calls
        ]
    return wire


def sendable(arguments: str) -> str:
    """Servers parse the history's arguments, and refuse the whole request over one broken call."""
    try:
        return arguments if isinstance(json.loads(arguments), dict) else "{}"
    except (ValueError, RecursionError):
        return "{}"


def request_body(name: str, asked: Request) -> bytes:
    system, tools, messages = asked.system, asked.tools, asked.messages
    request = {
        "model": name,
        "stream": True,
        "stream_options": {"include_usage": True},
        "tools": [{"type": "function", "function": tool.model_dump()} for tool in tools],
        "messages": [{"role": "system", "content": system}, *map(wire_message, messages)],
    }
    return json.dumps(request, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


class Assembly:
    """Joins a stream's chunks into one reply."""

    def __init__(self) -> None:
        self.fields: Json = {"content": ""}
        self.calls: list[Json] = []
        self._open_calls: dict[int | None, Json] = {}
        self.facts: Json = {}
        self.finished = False

    def add(self, chunk: Json) -> None:
        if error := chunk.get("error"):
            raise ModelError(f"The model's server failed mid-reply: {error}\nRun `coder resume` to try again.")
        self.facts |= {key: chunk[key] for key in ("id", "model", "usage") if chunk.get(key)}
        for choice in (chunk.get("choices") or [])[:1]:
            self.finished |= bool(choice.get("finish_reason"))
            delta = choice.get("delta") or {}
            for field in ("content", *REASONING_FIELDS):
                if piece := delta.get(field):
                    self.fields[field] = self.fields[field] + piece if field in self.fields else piece
            for piece in delta.get("tool_calls") or []:
                self._add_to_call(piece)

    def _add_to_call(self, piece: Json) -> None:
        function = piece.get("function") or {}
        call = self._open_calls.get(index := piece.get("index"))
        # Some servers give no index, or the same one to every call. Then a name with a new id starts the next.
        if call is None or (
            function.get("name") and call["name"] and (index is None or piece.get("id") not in (None, "", call["id"]))
        ):
            call = self._open_calls[index] = {"id": "", "name": "", "arguments": "", "native": {}}
            self.calls.append(call)
        call["id"] = piece.get("id") or call["id"]
        call["name"] = function.get("name") or call["name"]
        arguments = function.get("arguments") or ""
        call["arguments"] += arguments if isinstance(arguments, str) else json.dumps(arguments)
        if extra := piece.get("extra_content"):
            call["native"] = {"extra_content": extra}

    def reply(self, model: str, position: int, request_size: int) -> Reply:
        calls: dict[str, ToolCall] = {}
        for number, call in enumerate(self.calls):
            if not call["id"] or call["id"] in calls:
                call["id"] = f"call_{position}_{number}"
            calls[call["id"]] = ToolCall(**call)
        text = self.fields.pop("content")
        message = Message(role="assistant", text=text, calls=tuple(calls.values()), native=self.fields)
        usage = self.facts.get("usage") or {}
        # A server that reports no usage must not make the token budget endless.
        tokens = Tokens(
            input=usage.get("prompt_tokens") or request_size // 4,
            cached=(usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0,
            output=usage.get("completion_tokens") or (len(text) + sum(len(c.arguments) for c in message.calls)) // 4,
        )
        return Reply(
            message=message,
            tokens=tokens,
            model=self.facts.get("model", model),
            request_id=self.facts.get("id") or f"local-{position}",
        )


def event_data(response: httpx.Response, deadline: float) -> Iterator[str]:
    # Not iter_lines: it also splits at U+2028 and its kin, which JSON may hold unescaped.
    unfinished = b""
    for data in response.iter_bytes():
        if time.monotonic() > deadline:
            raise TimeoutError
        if response.num_bytes_downloaded > MAX_REPLY_BYTES:
            raise ValueError(f"the reply passed {MAX_REPLY_BYTES >> 20} MiB")
        *lines, unfinished = (unfinished + data).split(b"\n")
        yield from (line[5:].strip().decode() for line in lines if line.startswith(b"data:"))


class ChatModel:
    def __init__(self, client: httpx.Client, name: str) -> None:
        """The client already carries the server's address and the authentication."""
        self._client = client
        self.name, self._name = name, name.partition(":")[2]
        self.window = None

    def cost(self, tokens: Tokens) -> float | None:
        return None

    def complete(self, request: Request, seconds: float) -> Reply:
        body = request_body(self._name, request)
        server = self._client.base_url.netloc.decode()
        try:
            return self._stream(body, seconds).reply(self._name, len(request.messages), len(body))
        except httpx.ReadTimeout as error:
            raise TimeoutError from error
        except httpx.HTTPError as error:
            raise ModelError(
                f"The model's server at {server} did not answer: {error}\n"
                "Check that it runs and that CODER_BASE_URL is right, then run `coder resume`."
            ) from error
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            raise ModelError(
                f"The server at {server} sent no whole Chat Completions stream: {error}\n"
                "Check CODER_BASE_URL, then run `coder resume`."
            ) from error

    def _stream(self, body: bytes, seconds: float) -> Assembly:
        deadline = time.monotonic() + seconds
        assembly = Assembly()
        with self._client.stream(
            "POST",
            "chat/completions",
            content=body,
            headers={"Content-Type": "application/json"},
            timeout=httpx.Timeout(seconds, connect=15),
        ) as response:
            if response.status_code != 200:
                detail = next(response.iter_text(1000), "")
                next_step = NEXT_STEPS.get(response.status_code, "Deal with the cause")
                raise ModelError(
                    f"The model's server answered {response.status_code}: {detail}\n"
                    f"{next_step}, then run `coder resume`."
                )
            for data in event_data(response, deadline):
                if data == "[DONE]":
                    assembly.finished = True
                elif data:
                    assembly.add(json.loads(data))
        if not assembly.finished:
            raise ValueError("it ended early")
        return assembly
