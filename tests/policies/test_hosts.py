"""Text only: nothing here resolves a name or opens a connection."""

import pytest

from policies.hosts import address_kind, ceiling_allows_host, match_host, parse_authority
from policies.load import load_policy


def test_an_authority_has_one_spelling() -> None:
    assert parse_authority("API.Example.com.", 443) == ("api.example.com", 443)
    assert parse_authority("192.0.2.1:8080", 443) == ("192.0.2.1", 8080)
    assert parse_authority("[2001:DB8:0::1]:80", 443) == ("2001:db8::1", 80)


@pytest.mark.parametrize(
    "text",
    [
        *("", "a..example", "-a.example", "a.example:", "a.example:0", "a.example:65536", "a.example\n", "a b"),
        *("a\0.example.com", "u@example.com", "[example.com]", "\u212a.example", "example.com/x", "*.example.com"),
        *("127.1", "0x7f000001", "2130706433", "010.0.0.1", "::1", "[fe80::1%eth0]", "a" * 64 + ".example"),
    ],
)
def test_a_doubtful_authority_is_refused(text: str) -> None:
    with pytest.raises(ValueError):
        parse_authority(text, 443)


@pytest.mark.parametrize(
    ("host", "port", "expected"),
    [
        ("api.example.com", 80, "exact"),
        ("api.example.com", 22, None),
        ("x.api.example.com", 443, None),
        ("a.b.example.org", 443, "wildcard"),
        ("a.example.org", 80, None),
        ("www.example.org", 443, "exact"),
        ("example.org", 443, None),
        ("badexample.org", 443, None),
        ("a\0.example.org", 443, None),
    ],
)
def test_patterns_match_whole_labels_and_ports(host: str, port: int, expected: str | None) -> None:
    assert match_host(["api.example.com", "*.example.org:443", "www.example.org"], host, port) == expected


@pytest.mark.parametrize(
    ("kind", "addresses"),
    [
        ("public", "93.184.216.34 2606:2800:220:1::1 ::ffff:93.184.216.34 64:ff9b::5db8:d822 2002:5db8:d822::1"),
        ("private", "10.0.0.1 192.168.1.1 100.64.0.1 240.0.0.1 fd12::1 fec0::1 64:ff9b::a00:1 2002:a00:1::1"),
        ("local", "127.0.0.2 0.0.0.0 169.254.169.254 224.0.0.1 100.100.100.200 :: ::1 fe80::1%eth0 fd00:ec2::254"),
        ("local", "::ffff:127.0.0.1 64:ff9b::a9fe:a9fe 2002:7f00:1::1 2001:0:5db8:d822::80ff:fffe ff02::1"),
    ],
)
def test_address_kinds(kind: str, addresses: str) -> None:
    assert [address for address in addresses.split() if address_kind(address) != kind] == []


def test_the_ceiling_bounds_every_grant() -> None:
    def allowed(ceiling: dict[str, object]) -> list[str]:
        policy = load_policy(None, ceiling).policy
        return [host for host in ("a.example.com", "example.org") if ceiling_allows_host(policy, host, 443)]

    assert allowed({}) == ["a.example.com", "example.org"]
    assert allowed({"network": {"allow": ["*.example.com"]}}) == ["a.example.com"]
    assert allowed({"network": {"allow": []}}) == []
