"""The model providers' workload identity: an identity token from the platform buys an access token."""

from typing import ClassVar, Literal

from coder.credentials.sources.base import Source, Token
from coder.credentials.sources.endpoint import Address, ask_for_token
from coder.credentials.sources.inputs import Input, read_input
from coder.credentials.sources.oauth import EXCHANGE_GRANT

ADVICE = "Check that the provider's federation settings match the identity token."


class OpenAIIdentity(Source):
    identity_token: Input
    identity_provider_id: str
    service_account_id: str
    token_type: Literal["jwt", "id_token"] = "jwt"
    token_url: Address = "https://auth.openai.com/oauth/token"

    def describe(self) -> str:
        return f"OpenAI workload identity for {self.service_account_id}"

    def _obtain(self) -> Token:
        body = {
            "grant_type": EXCHANGE_GRANT,
            "subject_token": read_input(self.identity_token, self._name, self._vault),
            "subject_token_type": f"urn:ietf:params:oauth:token-type:{self.token_type}",
            **self.model_dump(include={"identity_provider_id", "service_account_id"}),
        }
        return ask_for_token(self.token_url, ADVICE, json=body)[0]


class AnthropicIdentity(Source):
    headers: ClassVar[dict[str, str]] = {"Authorization": "Bearer {secret}", "anthropic-beta": "oauth-2025-04-20"}

    identity_token: Input
    federation_rule_id: str
    organization_id: str
    service_account_id: str | None = None
    workspace_id: str | None = None
    token_url: Address = "https://api.anthropic.com/v1/oauth/token"

    def describe(self) -> str:
        return f"Anthropic workload identity under {self.federation_rule_id}"

    def _obtain(self) -> Token:
        body = {
            "grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer",
            "assertion": read_input(self.identity_token, self._name, self._vault),
            **self.model_dump(exclude={"identity_token", "token_url"}, exclude_none=True),
        }
        betas = {"anthropic-beta": "oauth-2025-04-20,oidc-federation-2026-04-01"}
        return ask_for_token(self.token_url, ADVICE, json=body, headers=betas)[0]
