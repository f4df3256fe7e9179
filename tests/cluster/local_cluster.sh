#!/bin/bash
# Runs a command beside a real one-node cluster, in a private network that ends with it. See docs/clusters.md.
#   local_cluster.sh COMMAND...
set -eu
here=$(dirname "$(realpath "$0")")
for program in kube-apiserver kube-scheduler kube-controller-manager kubelet kubectl etcd containerd ctr docker \
  docker-registry nft ip openssl /usr/lib/cni/ptp; do
  command -v $program >/dev/null || { echo "$program is missing. See docs/clusters.md, Testing." >&2; exit 1; }
done
[ "$(id -u)" = 0 ] || { echo "The local cluster needs root." >&2; exit 1; }

CLUSTER_DIR=$(mktemp -d)
port=$(python -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
export CLUSTER_DIR CLUSTER_REGISTRY=127.0.0.1:$port
finish() {
  kill -9 $(jobs -p) 2>/dev/null || true
  wait 2>/dev/null
  rm -rf "$CLUSTER_DIR"
}
trap finish EXIT

# Docker pushes from the machine's loopback, and the node pulls from its own. Two registries share one folder.
cat >"$CLUSTER_DIR/registry.yaml" <<END
version: 0.1
storage: {filesystem: {rootdirectory: $CLUSTER_DIR/registry}}
http: {addr: "$CLUSTER_REGISTRY"}
END
docker-registry serve "$CLUSTER_DIR/registry.yaml" >"$CLUSTER_DIR/push.log" 2>&1 &
unshare --net --mount --pid --fork --kill-child --mount-proc bash "$here/node.sh" >"$CLUSTER_DIR/node.log" 2>&1 &
node=$!

# The private network reaches no packages, so the base image is made before it is entered.
python -c 'from sandbox.engine import connect; from tests.support.images import base_image; base_image(connect())'
busybox=$(python -c 'from sandbox.engine import connect; from tests.support.images import busybox_image
print(busybox_image(connect()))')
printf 'FROM %s\nCMD ["/bin/sleep", "1000000"]\n' "$busybox" | docker build -q -t "$CLUSTER_REGISTRY/pause:1" - &>/dev/null
docker push -q "$CLUSTER_REGISTRY/pause:1" >/dev/null
docker rmi "$CLUSTER_REGISTRY/pause:1" >/dev/null

until [ -e "$CLUSTER_DIR/ready" ]; do
  kill -0 $node 2>/dev/null || { tail -n 5 "$CLUSTER_DIR"/{kube*,node}.log >&2; exit 1; }
  sleep 0.2
done
# Only the network is entered: coder tells by process ids which of Docker's objects are abandoned.
KUBECONFIG=$CLUSTER_DIR/user.kubeconfig nsenter --net="/proc/$node/ns/net" "$@"
