"""From the user's settings to a model. Keys stop here: an adapter gets an authenticated client."""

import os
from typing import NamedTuple

import httpx

from coder.errors import UsageError
from coder.models import chat
from coder.models.chat import ChatModel
from coder.models.messages import Model, Models, Request
from coder.settings import Settings


class Provider(NamedTuple):
    base_url: str | None
    key_variable: str | None


PROVIDERS = {
    "anthropic": Provider("https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
    "deepseek": Provider("https://api.deepseek.com/v1", "DEEPSEEK_API_KEY"),
    "gemini": Provider("https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
    "ollama": Provider("http://127.0.0.1:11434/v1", None),
    "openai": Provider("https://api.openai.com/v1", "OPENAI_API_KEY"),
    "openrouter": Provider("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "compatible": Provider(None, None),
}
NO_MODEL = """No model is set. Name one as provider:name, with its key:
  export CODER_MODEL=gemini:gemini-3.8-flash GEMINI_API_KEY=...
  export CODER_MODEL=compatible:NAME CODER_BASE_URL=http://127.0.0.1:8080/v1   # any Chat Completions server"""


def request_body(model: str, request: Request) -> bytes:
    return chat.request_body(model.partition(":")[2], request)


def open_models(settings: Settings) -> Models:
    flash = settings.flash_model and open_model(settings.model_copy(update={"model": settings.flash_model}))
    return Models(open_model(settings), flash or None)


def open_model(settings: Settings) -> Model:
    if not settings.model:
        raise UsageError(NO_MODEL)
    prefix, _, name = settings.model.strip().partition(":")
    if not (provider := PROVIDERS.get(prefix.lower())) or not name:
        raise UsageError(
            f"CODER_MODEL is `{settings.model}`. Write it as provider:name, with one of {', '.join(PROVIDERS)}."
        )
    base_url = (settings.base_url or provider.base_url or "").strip()
    if not base_url.startswith(("http://", "https://")):
        raise UsageError("Set CODER_BASE_URL to the server's address, such as http://127.0.0.1:8080/v1.")
    key = (os.environ.get("CODER_API_KEY") or os.environ.get(provider.key_variable or "") or "").strip()
    if provider.key_variable and not key:
        raise UsageError(f"{settings.model} needs a key. Set {provider.key_variable} or CODER_API_KEY.")
    if not (key.isascii() and key.isprintable()):
        raise UsageError("The API key holds a character that no key has. Copy it again.")
    try:
        client = httpx.Client(
            base_url=base_url,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            # Loading certificates takes longer than a step, and plain HTTP has no use for them.
            verify=base_url.startswith("https"),
            trust_env=httpx.URL(base_url).host not in ("localhost", "127.0.0.1", "::1"),
        )
    except httpx.InvalidURL as error:
        raise UsageError(f"CODER_BASE_URL is not an address: {error}. Correct it.") from error
    return ChatModel(client, settings.model)
