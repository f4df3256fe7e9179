"""The files that tools on the host or in CI act on."""

import re

from policies.gate import fold

_HOST_FILES = {
    "CI workflow": r"""\.github/(workflows|actions)/.+ | \.(gitea|forgejo)/workflows/.+ | action\.ya?ml
        | \.(circleci|buildkite|woodpecker|teamcity|semaphore|tekton|gitlab|ci)/.+ | [^/]*\.gitlab-ci\.ya?ml
        | \.(travis|drone|cirrus|woodpecker|readthedocs)\.ya?ml | jenkinsfile[^/]*
        | \.?(appveyor|azure-pipelines|bitbucket-pipelines|cloudbuild|buildspec)[^/]*\.ya?ml""",
    "git hook": r"\.(husky|githooks|git-hooks)/.+ | \.pre-commit-(config|hooks)\.ya?ml | \.?lefthook[^/]*",
    "git settings": r"\.git(attributes|modules|config) | \.lfsconfig",
    "editor settings": r"""\.(vscode|idea|zed|devcontainer|run)/.+ | \.devcontainer\.json | [^/]*\.code-workspace
        | \.dir-locals\.el | \.(exrc|vimrc|nvimrc|nvim\.lua)""",
    "shell environment": r"""\.envrc[^/]* | \.?mise(\.[^/]+)?\.toml | \.tool-versions | (flake|shell|default)\.nix
        | \.(bashrc|bash_profile|zshrc|zshenv|zprofile|profile)""",
    "agent settings": r"\.(coder|claude|codex|cursor|gemini)/.+ | \.mcp\.json | (agents|claude|gemini)\.md",
    "container build": r"(docker|container)file(\.[^/]+)? | [^/]+\.dockerfile | (docker-)?compose(\.[^/]+)?\.ya?ml",
    "build script": r"""(gnu)?makefile | [^/]+\.mk | \.?justfile | taskfile\.ya?ml | rakefile | vagrantfile
        | cmakelists\.txt | meson\.build | configure(\.ac)? | setup\.py | noxfile\.py | tox\.ini | build\.rs
        | (build|settings)\.gradle(\.kts)? | gradlew | mvnw | \.mvn/.+ | gradle/wrapper/.+""",
    "package manifest": r"""package\.json | pyproject\.toml | setup\.cfg | requirements[^/]*\.txt | pipfile
        | cargo\.toml | go\.mod | gemfile | [^/]+\.gemspec | pom\.xml | composer\.json | \.(npmrc|yarnrc(\.yml)?)
        | \.pnpmfile\.cjs | \.yarn/(plugins|releases)/.+ | \.cargo/config(\.toml)?""",
    "lock file": r"(uv|poetry|pdm|pipfile|cargo|yarn|gemfile|composer)\.lock | package-lock\.json | pnpm-lock\.yaml",
    "Python start-up hook": r"(site|user)customize\.py | [^/]+\.pth",
}


def runs_on_host(path: str) -> str | None:
    """A label for such a file. It is a warning: any source file may run later."""
    folded = fold(path)
    for label, names in _HOST_FILES.items():
        if re.search(rf"(^|/)({names})\Z", folded, re.VERBOSE | re.DOTALL):
            return label
    return None
