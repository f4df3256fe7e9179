# Turns a seed (the essential packages' bare files, and every package under /seed) into an installed system.
export DEBIAN_FRONTEND=noninteractive

mkdir -p /var/lib/dpkg /etc/dpkg/dpkg.cfg.d /etc/apt/apt.conf.d
touch /var/lib/dpkg/status
cat > /etc/dpkg/dpkg.cfg.d/slim <<END
force-unsafe-io
path-exclude=/usr/share/doc/*
path-include=/usr/share/doc/*/copyright
path-exclude=/usr/share/info/*
path-exclude=/usr/share/locale/*/LC_MESSAGES/*.mo
path-exclude=/usr/share/man/man*/*
END
cat > /etc/apt/apt.conf.d/slim <<END
Acquire::Languages "none";
Dir::Cache::pkgcache "";
Dir::Cache::srcpkgcache "";
END
# A container has no init, so packages must not start their services.
printf '#!/bin/sh\nexit 101\n' > /usr/sbin/policy-rc.d
chmod 755 /usr/sbin/policy-rc.d

echo "==> Installing the essential packages"
# These assume each other without saying so: the users and awk must exist before the rest is configured.
ln -s mawk /usr/bin/awk
dpkg --install --force-depends /seed/essential/base-passwd_*.deb
dpkg --install --force-depends /seed/essential/base-files_*.deb
rm /usr/bin/awk
dpkg --install --force-depends /seed/essential/mawk_*.deb
dpkg --install --force-depends --skip-same-version /seed/essential/*.deb

echo "==> Installing Python, git and ripgrep"
apt-get install --quiet --yes --no-install-recommends /seed/rest/*.deb

cp -R /seed/apt/. /etc/apt/
rm -r /seed
