"""The variables and files that make a sandbox's programs use the tunnel and trust what the host trusts."""

import os
import re
import ssl
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from requests.utils import DEFAULT_CA_BUNDLE_PATH

from sandbox.guest.layout import PROXY_PORT

CA_FILE = "/tmp/.coder/ca.pem"
APT_FILE = "/tmp/.coder/apt.conf"
CA_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "CARGO_HTTP_CAINFO",
)
CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")


def bundles() -> Iterator[Path]:
    # Where OpenSSL has no bundle, a variable that names one extra authority must not become the only trust.
    usual = ssl.get_default_verify_paths().cafile or DEFAULT_CA_BUNDLE_PATH
    folders = os.environ.get("SSL_CERT_DIR", "").split(os.pathsep)
    names = {*map(os.environ.get, CA_VARIABLES), *folders, usual}
    for path in map(Path, sorted(filter(None, names))):
        # In a folder, OpenSSL trusts only the files that are named by a hash.
        yield from sorted(path.glob("????????.[0-9]")) if os.path.isdir(path) else [path]


def host_certificates() -> bytes:
    """Certificates only: a PEM file may hold a private key too."""
    found: list[bytes] = []
    for path in filter(os.path.isfile, bundles()):
        with suppress(OSError):
            found += CERTIFICATE.findall(path.read_bytes())
    return b"\n".join(dict.fromkeys(found))


def proxy_settings() -> tuple[dict[str, str], dict[str, bytes]]:
    address = f"http://127.0.0.1:{PROXY_PORT}"
    env = {"http_proxy": address, "https_proxy": address, "no_proxy": "localhost,127.0.0.1,::1"}
    env |= {name.upper(): value for name, value in env.items()}
    env |= {"YARN_HTTP_PROXY": address, "YARN_HTTPS_PROXY": address}  # from version 2, it reads none of the others
    if not (certificates := host_certificates()):
        return env, {}
    env |= dict.fromkeys(CA_VARIABLES, CA_FILE) | {"APT_CONFIG": APT_FILE}
    return env, {CA_FILE: certificates + b"\n", APT_FILE: f'Acquire::https::CaInfo "{CA_FILE}";\n'.encode()}
