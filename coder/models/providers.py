"""From the user's settings to models. An adapter gets a client that goes through the credential manager."""

import os
from typing import NamedTuple

import httpx

from coder.credentials.client import LOOPBACK, Credentials
from coder.credentials.service import Service
from coder.errors import UsageError
from coder.models import llama_cpp, local
from coder.models.anthropic import MESSAGES
from coder.models.chat import CHAT, DEEPSEEK, GEMINI, OPENROUTER
from coder.models.messages import Model, Models, Request
from coder.models.ollama import OllamaModel
from coder.models.prices import Prices
from coder.models.remote import RemoteModel
from coder.models.responses import RESPONSES
from coder.models.wire import WireProtocol
from coder.settings import ModelFacts, Settings
from coder.ui.text import warn


class Provider(NamedTuple):
    protocol: WireProtocol
    base_url: str = ""
    key_variable: str = ""
    catalogue: str | None = None  # its name in genai-prices
    planner: str = ""
    flash: str = ""


# With no model named, the first one whose key is set is used.
PROVIDERS = {
    "anthropic": Provider(
        MESSAGES,
        "https://api.anthropic.com/v1",
        "ANTHROPIC_API_KEY",
        "anthropic",
        planner="claude-sonnet-5-6",
        flash="claude-haiku-5-5",
    ),
    "openai": Provider(
        RESPONSES,
        "https://api.openai.com/v1",
        "OPENAI_API_KEY",
        "openai",
        planner="gpt-6.2-sol",
        flash="gpt-6-luna",
    ),
    "gemini": Provider(
        GEMINI,
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_API_KEY",
        "google",
        planner="gemini-4-argon",
        flash="gemini-helium",
    ),
    "openrouter": Provider(
        OPENROUTER,
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
        "openrouter",
        planner="anthropic/claude-sonnet-5.6",
        flash="anthropic/claude-haiku-5.5",
    ),
    "deepseek": Provider(
        DEEPSEEK,
        "https://api.deepseek.com/v1",
        "DEEPSEEK_API_KEY",
        "deepseek",
        planner="deepseek-v4-pro",
        flash="deepseek-flash",
    ),
    "ollama": Provider(CHAT, "http://127.0.0.1:11434/v1"),
    "compatible": Provider(CHAT),
}
FREE = {"input": 0.0, "output": 0.0}
KEY_VARIABLES = ", ".join(filter(None, (provider.key_variable for provider in PROVIDERS.values())))
NO_MODEL = f"""No model is set. Do one of these:
  run `coder auth login PROVIDER`, or set one of {KEY_VARIABLES}
  start Ollama, llama.cpp, vLLM or LM Studio, or set CODER_MODEL=compatible:NAME and CODER_BASE_URL for any server"""


def provider_of(model_name: str) -> str:
    return model_name.partition(":")[0]


def convention_name(model_name: str) -> str:
    """The provider, as OpenTelemetry spells it."""
    provider = provider_of(model_name)
    return "gcp.gemini" if provider == "gemini" else provider


def request_body(model_name: str, request: Request) -> bytes:
    provider, _, name = model_name.partition(":")
    return PROVIDERS[provider].protocol.body(name, request)


def variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def tidy(written: str) -> str:
    provider, _, name = written.partition(":")
    return f"{provider.strip().lower()}:{name.strip()}"


def checked(written: str, source: str) -> str:
    name = tidy(written)
    if provider_of(name) not in PROVIDERS or not name.partition(":")[2]:
        raise UsageError(f"{source} is `{written}`. Write it as provider:name, with one of {', '.join(PROVIDERS)}.")
    return name


def service_of(provider: str, url: str = "", is_overridden: bool = False) -> Service:
    own = PROVIDERS[provider].key_variable
    variables = tuple(filter(None, ("CODER_API_KEY" * is_overridden, own)))
    return Service(provider, "model", url or PROVIDERS[provider].base_url, variables=variables, optional=not own)


def providers_with_keys(credentials: Credentials) -> list[str]:
    """A key in this terminal says more about what is wanted now than a saved one does."""
    paid = [name for name, provider in PROVIDERS.items() if provider.key_variable]
    exported = [name for name in paid if variable(PROVIDERS[name].key_variable)]
    return exported or [name for name in paid if credentials.has_secret(service_of(name))]


def is_configured(settings: Settings) -> bool:
    """By name or by key."""
    return bool(settings.model or providers_with_keys(Credentials(settings)))


def open_models(settings: Settings, may_start: bool = True, credentials: Credentials | None = None) -> Models:
    flash = checked(settings.flash_model, "CODER_FLASH_MODEL") if settings.flash_model else None
    credentials = credentials or Credentials(settings)
    keyed = [] if settings.model else providers_with_keys(credentials)
    if settings.model:
        planner = checked(settings.model, "CODER_MODEL")
    elif variable("CODER_API_KEY") or (settings.base_url and len(keyed) != 1):
        raise UsageError(
            "CODER_BASE_URL or CODER_API_KEY is set, but not whose it is. Set CODER_MODEL to provider:name, "
            f"with one of {', '.join(PROVIDERS)}."
        )
    elif keyed:
        planner = f"{keyed[0]}:{PROVIDERS[keyed[0]].planner}"
        flash = flash or f"{keyed[0]}:{PROVIDERS[keyed[0]].flash}"
    else:
        return open_local(settings, flash, may_start, credentials)
    # The overrides describe one server, so they go to one provider. `compatible` has no address of its own.
    overridden = "compatible" if provider_of(flash or "") == "compatible" else provider_of(planner)

    def opened(name: str) -> Model:
        provider = provider_of(name)
        url = server_url(PROVIDERS[provider], (settings.base_url or "") if provider == overridden else "")
        service = service_of(provider, str(url), provider == overridden)
        if not (service.optional or credentials.has_secret(service)):
            raise UsageError(f"{name} needs a key. Set {service.variables[-1]}, or run `coder auth login {provider}`.")
        return open_named(name, facts_for(name, settings), credentials.client(service))

    return Models(opened(planner), opened(flash) if flash and flash != planner else None)


def open_local(settings: Settings, flash: str | None, may_start: bool, credentials: Credentials) -> Models:
    if flash:
        raise UsageError("CODER_FLASH_MODEL is set, but not the planner. Set CODER_MODEL too.")
    if not (server := local.find_server() or (llama_cpp.offer() if may_start else None)):
        raise UsageError(NO_MODEL)
    warn(f"No model is set, so {server.model} at {server.address} is used.")
    facts = facts_for(server.model, settings)
    # Only a server that coder started is known not to pass requests on to a paid one.
    known = {"window": server.window, **(FREE if server.key else {})}
    facts = ModelFacts.model_validate(known | facts.model_dump(exclude_none=True))
    # A server that was merely found gets no saved key.
    client = credentials.client(service_of(provider_of(server.model), server.address), secret=server.key)
    return Models(open_named(server.model, facts, client), None)


def facts_for(name: str, settings: Settings) -> ModelFacts:
    return next((facts for key, facts in settings.models.items() if tidy(key).lower() == name.lower()), ModelFacts())


def server_url(provider: Provider, override: str) -> httpx.URL:
    try:
        url = httpx.URL(override.strip() or provider.base_url)
    except httpx.InvalidURL as error:
        raise UsageError(f"CODER_BASE_URL is not an address: {error}. Correct it.") from error
    if url.scheme not in ("http", "https") or not url.host:
        raise UsageError("Set CODER_BASE_URL to the server's address, such as http://127.0.0.1:8080/v1.")
    if url.userinfo:
        raise UsageError("CODER_BASE_URL holds a login. Take it out, and put the key in CODER_API_KEY.")
    path = url.path.rstrip("/")
    if provider.protocol is MESSAGES:  # its SDK takes an address without the version
        path = path.removesuffix("/v1") + "/v1"
    return url.copy_with(path=path or httpx.URL(provider.base_url or "/v1").path)


def open_named(name: str, facts: ModelFacts, client: httpx.Client) -> Model:
    provider = PROVIDERS[provider_of(name)]
    is_ollama = provider_of(name) == "ollama"
    if is_ollama and client.base_url.host in LOOPBACK and not local.is_hosted(name):
        facts = ModelFacts.model_validate(FREE | facts.model_dump(exclude_none=True))
    prices = Prices(name, facts, provider.catalogue)
    return (OllamaModel if is_ollama else RemoteModel)(client, name, provider.protocol, prices)
