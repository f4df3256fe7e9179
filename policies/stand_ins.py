"""Debian packages that replace a well-known service's image where no registry answers."""

from typing import NamedTuple

_INSTALL = "apt-get update -qq && apt-get install -qq --no-install-recommends {} && rm -rf /var/lib/apt/lists/*"

# Takes the variables and arguments of the official image, and like it refuses to start with no password.
_START_POSTGRES = r"""
export PGDATA=$HOME/postgres LANG=en_US.utf8
owner=${POSTGRES_USER:-postgres}
database=${POSTGRES_DB:-$owner}
if [ -z "$POSTGRES_PASSWORD" ] && [ "$POSTGRES_HOST_AUTH_METHOD" != trust ]; then
    echo 'Set POSTGRES_PASSWORD, or POSTGRES_HOST_AUTH_METHOD = "trust".'; exit 1
fi
eval 'initdb --no-sync --no-instructions --auth=trust --username="$owner"' \
    '--pwfile=<(printf "%s\n" "${POSTGRES_PASSWORD:-unused}")' "$POSTGRES_INITDB_ARGS"
echo 'fsync = off' >> "$PGDATA/postgresql.conf"
if [ "$database" != postgres ]; then
    echo "CREATE DATABASE \"${database//\"/\"\"}\"" | postgres --single -c exit_on_error=on postgres > /dev/null
fi
[[ $1 != -* ]] || set -- postgres "$@"
exec "$@"
"""
_START_REDIS = """
[[ $1 != -* ]] || set -- redis-server "$@"
exec "$@"
"""


class StandIn(NamedTuple):
    title: str
    setup: tuple[str, ...]
    script: str  # for bash, in place of the image's ENTRYPOINT
    command: str
    port: int


_BY_IMAGE_NAME = {
    "postgres": StandIn(
        "Debian's PostgreSQL",
        (
            "mkdir -p /etc/postgresql-common"
            " && echo 'create_main_cluster = false' > /etc/postgresql-common/createcluster.conf",
            _INSTALL.format("postgresql locales"),
            "localedef -i en_US -f UTF-8 en_US.UTF-8 && ln -s /usr/lib/postgresql/*/bin/* /usr/local/bin/"
            " && chmod 1777 /var/run/postgresql",
        ),
        _START_POSTGRES,
        "postgres",
        5432,
    ),
    "redis": StandIn("Debian's Redis", (_INSTALL.format("redis-server"),), _START_REDIS, "redis-server", 6379),
}


def stand_in_for(image: str | None) -> StandIn | None:
    """By the last part of the name, so that a mirror's copy counts too."""
    name = (image or "").partition("@")[0].rpartition("/")[2].partition(":")[0]
    return _BY_IMAGE_NAME.get(name)
