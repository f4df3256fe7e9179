# Installs the packages named in the arguments into a pulled Debian image.
export DEBIAN_FRONTEND=noninteractive

echo "==> Installing Python, git and ripgrep"
apt-get update --quiet
apt-get install --quiet --yes --no-install-recommends "$@"
