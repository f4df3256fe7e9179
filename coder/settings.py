"""The user's settings: a file in their config directory, overridden by the environment. Never read from a project."""

import os
import tomllib
from typing import Annotated, Any, Literal

from pydantic import Field, IPvAnyAddress, PositiveInt, ValidationError

from coder.errors import UsageError
from coder.frozen import Frozen
from coder.home import replace_file, settings_file

FROM_ENVIRONMENT = ("model", "flash_model", "base_url", "base_image", "draft", "engine")


Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class ModelFacts(Frozen):
    """Prices are US dollars a million tokens."""

    input: Amount | None = None
    output: Amount | None = None
    cached: Amount | None = None
    cache_write: Amount | None = None
    window: PositiveInt | None = None


class Routing(Frozen):
    """When the flash model hands a task over to the planner."""

    start: Literal["flash", "planner"] = "flash"
    max_files: PositiveInt = 3
    max_lines: PositiveInt = 150
    max_errors: PositiveInt = 3
    risky: tuple[str, ...] = ("*migration*", "*auth*", "*security*", "*crypto*", "*permission*", "*payment*")


class OutputCaps(Frozen):
    """Tokens a reply, reasoning included."""

    planner: PositiveInt = 16_000
    flash: PositiveInt = 8_000


class Settings(Frozen):
    model: str | None = None
    flash_model: str | None = None
    models: dict[str, ModelFacts] = {}  # by provider:name
    routing: Routing = Field(default_factory=Routing)
    max_output: OutputCaps = Field(default_factory=OutputCaps)
    daily_usd: Amount | None = None
    base_url: str | None = None
    base_image: str | None = None
    draft: Literal["overlay", "copy"] = "overlay"
    engine: Literal["docker", "kubernetes"] = "docker"
    confirm_writes: bool = True
    trace: bool = False
    hosts: dict[str, IPvAnyAddress] = {}
    # Each of these is validated by the part that uses it.
    credentials: dict[str, Any] = {}
    alerts: dict[str, Any] = {}
    trackers: dict[str, Any] = {}
    kubernetes: dict[str, Any] = {}
    delivery: dict[str, Any] = {}
    ceiling: dict[str, Any] = {}


def _file_text() -> str:
    path = settings_file()
    return path.read_text(encoding="utf-8-sig") if path.exists() else ""


def load_settings() -> Settings:
    overrides = {key: value for key in FROM_ENVIRONMENT if (value := os.environ.get(f"CODER_{key.upper()}"))}
    try:
        written = {key.lower(): value for key, value in tomllib.loads(_file_text()).items()}
        return Settings.model_validate(written | overrides)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            raise UsageError(
                f"{settings_file()}: `{key}` is not a setting. The settings are {', '.join(Settings.model_fields)}."
            ) from error
        source = f"CODER_{key.upper()}" if key in overrides else f"{settings_file()}: {key}"
        raise UsageError(f"{source}: {problem['msg']}. Correct it and run the command again.") from error
    except (OSError, ValueError) as error:
        raise UsageError(f"{settings_file()} cannot be read as UTF-8 TOML: {error}. Correct or remove it.") from error


def stop_confirming_writes() -> None:
    import tomlkit

    document = tomlkit.parse(_file_text())
    document["confirm_writes"] = False
    replace_file(settings_file(), document.as_string())
