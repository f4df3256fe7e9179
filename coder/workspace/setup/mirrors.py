"""The user's mirrors for Maven, RubyGems, Composer and NuGet. As for the other indexes, only addresses come in."""

import json
import os
import re
from pathlib import Path

import platformdirs

from coder.workspace.setup.files import Table, items, string, table
from coder.workspace.setup.indexes import read_all, without_login

COMPOSER_HOME = "/tmp/.coder/composer"


def mirror_settings() -> tuple[dict[str, str], dict[str, bytes]]:
    """Variables and files. `coder-test` reads those that are named for coder."""
    maven = {
        of: url for found in read_all([Path.home() / ".m2/settings.xml"], maven_mirrors) for of, url in found.items()
    }
    nuget = next(iter(read_all([Path.home() / ".nuget/NuGet/NuGet.Config"], nuget_sources)), {})
    env = {
        "CODER_MAVEN_MIRRORS": json.dumps(maven) if maven else "",
        "CODER_NUGET_SOURCES": json.dumps(nuget) if nuget else "",
        **bundler_mirrors(),
    }
    files = composer_files()
    env["COMPOSER_HOME"] = COMPOSER_HOME if files else ""
    return {name: value for name, value in env.items() if value}, files


def elements(text: str, path: str) -> list[dict[str, str]]:
    """The attributes and the children's texts of each."""
    from defusedxml.ElementTree import ParseError, fromstring

    try:
        found = fromstring(text.strip()).iterfind(path)
    except ParseError as error:
        raise ValueError from error
    return [one.attrib | {child.tag.rpartition("}")[2]: (child.text or "").strip() for child in one} for one in found]


def maven_mirrors(text: str) -> Table:
    mirrors = (one for one in elements(text, "{*}mirrors/{*}mirror") if one.get("blocked") != "true")
    return {string(one, "mirrorOf"): url for one in mirrors if (url := without_login(string(one, "url")))}


def nuget_sources(text: str) -> Table:
    disabled = {string(one, "key") for one in elements(text, "disabledPackageSources/add")}
    sources = {string(one, "key"): without_login(string(one, "value")) for one in elements(text, "packageSources/add")}
    return {name: address for name, address in sources.items() if address and name not in disabled}


def bundler_mirrors() -> dict[str, str]:
    def parse(text: str) -> Table:
        return dict(re.findall(r"""(?m)^(\S+): ["']?([^"'\s]*)""", text))

    files = read_all([os.environ.get("BUNDLE_USER_CONFIG", Path.home() / ".bundle/config")], parse)
    return {
        name: without_login(value)
        for settings in (*files, os.environ)
        for name, value in settings.items()
        if name.startswith("BUNDLE_MIRROR__") and "@" not in name
    }


def composer_files() -> dict[str, bytes]:
    homes = [os.environ.get("COMPOSER_HOME"), Path.home() / ".composer", platformdirs.user_config_path() / "composer"]
    settings = next(iter(read_all((Path(home, "config.json") for home in homes if home), json.loads)), {})
    given = table(settings, "repositories") or {string(one, "name"): one for one in items(settings, "repositories")}
    repositories = {
        name: {"type": "composer", "url": url}
        for name, one in given.items()
        if string(one, "type") == "composer" and (url := without_login(string(one, "url")))
    }
    return {f"{COMPOSER_HOME}/config.json": json.dumps({"repositories": repositories}).encode()} if repositories else {}
