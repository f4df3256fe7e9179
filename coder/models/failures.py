"""Sorts a server's complaint by what can be done about it: wait, compact, or stop."""

import json
import math
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from coder.models.messages import ModelError, Overflow, Transient

OUT_OF_CREDIT = re.compile(
    r"insufficient[_ ](quota|balance|credits)|credit.balance|spend_limit|billing_error"
    r"|API usage limits|quotaId\W+\w*PerDay",
    re.IGNORECASE,
)
TOO_LONG = re.compile(
    r"context_length_exceeded|prompt is too long|input token count|maximum context length|exceed_context_size"
    r"|exceeds? (the )?(available |model's )?context|context (size|length) (has been |was )?exceeded"
    r"|request_too_large|no user query found|greater than the context length",
    re.IGNORECASE,
)
BAD_KEY = re.compile(r"authentication_error|permission_error|invalid_api_key|API key not valid|valid API key")
BAD_REQUEST = re.compile(r"invalid_request_error|invalid_prompt|not_found_error|_policy\b")
RETRY_INFO = re.compile(r'"retryDelay":\s*"([\d.]+)s"')


def error_in(body: Any) -> dict[str, Any]:
    if isinstance(body, list) and body:  # Gemini wraps it
        body = body[0]
    if isinstance(body, dict):
        body = body.get("error") or body
    return body if isinstance(body, dict) else {"message": body}


def retry_after(headers: Mapping[str, str], text: str) -> float | None:
    delay = RETRY_INFO.search(text)
    readings: tuple[Callable[[], float], ...] = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
        lambda: float(delay[1] if delay else ""),
    )
    for read in readings:
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := read()):
                return max(seconds, 0)
    return None


def classify(what: str, status: int, error: dict[str, Any], headers: Mapping[str, str], billed: bool) -> ModelError:
    text = json.dumps(error, ensure_ascii=False)
    cause = f"The model's server {what}: {str(error.get('message') or text).strip()[:1000]}\n"
    passing = {"true": True, "false": False}.get(
        headers.get("x-should-retry", ""), status in (408, 409, 429) or (status >= 500 and status != 501)
    )
    if status == 402 or OUT_OF_CREDIT.search(text):
        step = "Add credit or raise the account's limit"
    elif status in (401, 403) or BAD_KEY.search(text):
        step = "Check the API key and what it may use"
    elif status == 413 or (status != 429 and TOO_LONG.search(text)):
        return Overflow(f"{cause}Use a model or a server with a larger window, then run `coder resume`.")
    elif passing:
        return Transient(f"{cause}Wait a little, then run `coder resume`.", retry_after(headers, text), billed)
    elif status in (404, 405) or status < 400:
        step = "Check CODER_MODEL and CODER_BASE_URL"
    else:
        step = "Check that the model and its server support tool calls, or name another in CODER_MODEL"
    return ModelError(f"{cause}{step}, then run `coder resume`.")


def rejected(status: int, headers: Mapping[str, str], text: str) -> ModelError:
    try:
        body = json.loads(text)
    except (ValueError, RecursionError):
        body = text
    return classify(f"answered {status}", status, error_in(body), headers, billed=False)


def mid_reply(event: dict[str, Any]) -> ModelError:
    """After a 200, the error's own code or type stands in for the status."""
    error = error_in(event)
    code = error.get("code")
    status = code if isinstance(code, int) and code >= 400 else 400 if BAD_REQUEST.search(json.dumps(error)) else 500
    return classify("failed mid-reply", status, error, {}, billed=True)
