import httpx
import pytest

from coder.models.chat import ChatModel
from coder.models.messages import Message, ModelError, Request, Tokens, ToolCall
from tests.support.model_server import Raw, call, sse

HELLO = [Message(role="user", text="Hello")]


def complete(model, messages=HELLO):
    with httpx.Client(base_url=model.url) as client:
        return ChatModel(client, "compatible:scripted").complete(Request("Be brief.", [], messages, 100), 30)


def delta(**fields):
    return {"choices": [{"delta": fields}]}


def test_pieces_of_calls_are_joined(model):
    model.script([call("read", path="a"), call("read", path="b")])

    reply = complete(model)

    assert reply.message.calls == (
        ToolCall(id="call_1_0", name="read", arguments='{"path": "a"}'),
        ToolCall(id="call_1_1", name="read", arguments='{"path": "b"}'),
    )
    assert (reply.model, reply.request_id, reply.tokens.cached, reply.tokens.output) == ("scripted-1", "reply-1", 3, 10)


def test_a_loose_server_is_understood_and_gets_its_own_fields_back(model):
    pieces = [
        {"function": {"name": "read", "arguments": {"path": "a"}}, "extra_content": {"signature": "s"}},
        {"function": {"name": "read", "arguments": '{"path": '}},
    ]
    model.script(sse(delta(reasoning_content="a\u2028"), delta(reasoning_content="b"), delta(tool_calls=pieces)), "ok")

    reply = complete(model)
    results = [Message(role="tool", call_id=made.id, text="x") for made in reply.message.calls]
    complete(model, [*HELLO, reply.message, *results])

    sent = model.requests[1]["messages"][2]
    assert sent["reasoning_content"] == "a\u2028b"
    assert sent["tool_calls"][0]["extra_content"] == {"signature": "s"}
    assert [made["function"]["arguments"] for made in sent["tool_calls"]] == ['{"path": "a"}', "{}"]
    assert reply.tokens != Tokens()


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (sse(delta(content="half"), done=False), "ended early"),
        (sse({"error": {"message": "overloaded"}}), "overloaded"),
        (Raw(b"<html>"), "no whole Chat Completions stream"),
        (Raw(b"data: [1]\n\n"), "no whole Chat Completions stream"),
        (Raw(b"no such model", 404), "CODER_MODEL"),
    ],
)
def test_a_broken_reply_is_an_error_and_never_half_a_message(model, response, cause):
    model.script(response)

    with pytest.raises(ModelError, match=cause):
        complete(model)
