"""A token service on loopback. Its tokens expire, its refresh tokens work once, and it checks every JWT.

POST /token, /revoke           OAuth 2: client credentials, refresh token, token exchange
POST /oauth/token              OpenAI's workload identity
POST /v1/oauth/token           Anthropic's
/api/v3/...                    GitHub App installation tokens
anything else                  200 for a live bearer token, else 401
"""

import base64
import json
import secrets
import threading
import time
from datetime import UTC, datetime
from functools import cache
from urllib.parse import parse_qsl, unquote_plus

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.web import Handler, Server

EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange"
NO_KEYRING = {"PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring"}


@cache
def signing_key():
    return rsa.generate_private_key(65537, 2048)


def private_pem(key=None):
    form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    return (key or signing_key()).private_bytes(*form).decode()


def identity_token(lifetime=600):
    return jwt.encode({"sub": "workload", "exp": time.time() + lifetime}, signing_key(), "RS256")


class Refusal(Exception):
    """A status and an error code."""


def require(condition, error="invalid_grant", status=400):
    if not condition:
        raise Refusal(status, error)


def claims(token, status=400):
    try:
        return jwt.decode(token, signing_key().public_key(), ["RS256"], options={"require": ["exp"]})
    except jwt.PyJWTError:
        raise Refusal(status, "invalid_grant") from None


class AuthServer(Server):
    CLIENT_ID, CLIENT_SECRET = "coder-client", "planted client+secret/7f3a"
    APP_ID, REPOSITORY = "4242", "acme/widgets"

    def __init__(self, lifetime=60):
        self.lifetime = lifetime
        self.issued = {}  # each access token, and when it expires
        self.grants = []  # the request behind each
        self.revoked = set()
        self.refresh_tokens = set()  # those not used yet
        self.failures = []  # statuses with which to answer the next requests
        self.lock = threading.Lock()
        super().__init__(Endpoints)
        self.url = f"http://127.0.0.1:{self.port}"
        self.token_url = f"{self.url}/token"

    def accepts(self, token):
        return token not in self.revoked and time.time() < self.issued.get(token, 0)

    def new_refresh_token(self):
        self.refresh_tokens.add(token := f"refresh-{secrets.token_hex(12)}")
        return token

    def issue(self, request):
        token = f"access-{secrets.token_hex(12)}"
        self.issued[token] = time.time() + self.lifetime
        self.grants.append(request)
        return {"access_token": token, "token_type": "Bearer", "expires_in": self.lifetime}


class Endpoints(Handler):
    def do_GET(self):
        body = b"".join(self.body()).decode()
        self.is_json = "json" in self.headers.get("Content-Type", "")
        self.scheme, _, self.credential = self.headers.get("Authorization", "").partition(" ")
        try:
            with self.server.lock:
                if self.server.failures:
                    raise Refusal(self.server.failures.pop(0), "temporarily_unavailable")
                status, answer = 200, self.answer(json.loads(body) if self.is_json else dict(parse_qsl(body)))
        except Refusal as refusal:
            # Some servers quote the request in their errors.
            status, answer = refusal.args[0], {"error": refusal.args[1], "error_description": f"{self.headers}{body}"}
        self.reply(json.dumps(answer).encode(), status, {"Content-Type": "application/json"})

    do_POST = do_DELETE = do_GET

    def answer(self, request):
        server = self.server
        match self.command, self.path:
            case "POST", "/token":
                return self.oauth(request)
            case "POST", "/revoke":
                server.revoked.add(request["token"])
                return {}
            case "POST", "/oauth/token":
                require(self.is_json and request["grant_type"] == EXCHANGE, "invalid_request")
                require({"identity_provider_id", "service_account_id", "subject_token_type"} <= set(request))
                claims(request["subject_token"])
                return server.issue(request)
            case "POST", "/v1/oauth/token":
                require(self.is_json and request["grant_type"].endswith(":jwt-bearer"), "invalid_request")
                require("oidc-federation-2026-04-01" in self.headers.get("anthropic-beta", ""), "invalid_request")
                require({"federation_rule_id", "organization_id"} <= set(request))
                claims(request["assertion"], 401)
                return server.issue(request)
            case "GET", path if path.endswith("/installation"):
                self.check_app()
                require(path == f"/api/v3/repos/{server.REPOSITORY}/installation", "Not Found", 404)
                return {"id": 7}
            case "POST", "/api/v3/app/installations/7/access_tokens":
                self.check_app()
                token = server.issue(request)["access_token"]
                return {"token": token, "expires_at": datetime.fromtimestamp(server.issued[token], UTC).isoformat()}
        require(server.accepts(self.credential), "invalid_token", 401)
        if (self.command, self.path) == ("DELETE", "/api/v3/installation/token"):
            server.revoked.add(self.credential)
        return {"ok": True}

    def check_app(self):
        app = claims(self.credential, 401)
        require(app["iss"] == self.server.APP_ID and app["iat"] < time.time() > app["exp"] - 600, "Bad JWT", 401)

    def oauth(self, request):
        server, grant = self.server, request.get("grant_type")
        client = [request.get("client_id"), request.get("client_secret")]
        if self.scheme == "Basic":
            client = [unquote_plus(part) for part in base64.b64decode(self.credential).decode().split(":")]
        if client[1] or grant == "client_credentials":
            require(client == [server.CLIENT_ID, server.CLIENT_SECRET], "invalid_client", 401)
        require(grant in ("client_credentials", "refresh_token", EXCHANGE), "unsupported_grant_type")
        if grant == "refresh_token":
            require(request["refresh_token"] in server.refresh_tokens)
            server.refresh_tokens.remove(request["refresh_token"])
            return server.issue(request) | {"refresh_token": server.new_refresh_token()}
        if grant == EXCHANGE:
            require("subject_token_type" in request, "invalid_request")
            claims(request["subject_token"])
        return server.issue(request)
