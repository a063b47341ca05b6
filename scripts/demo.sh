#!/bin/sh
# Brings up a lab cluster, and has a pod on one node fetch from a pod on another by Service name. Needs root.
# Its arguments go to `hawser lab up`.
set -eu
cd "$(dirname "$0")/.."

scripts/setup.sh lab
npm run --silent build
hawser() { node dist/cli.js "$@"; }
kubectl() { hawser lab exec cp-1 -- kubectl --kubeconfig /etc/hawser/kubeconfig "$@"; }
pod() {
  name=$1 node=$2
  shift 2
  kubectl delete pod "$name" --ignore-not-found --now
  kubectl run "$name" --image docker.io/library/busybox:1.37.0 --overrides "{\"spec\":{\"nodeName\":\"$node\"}}" -- "$@"
}

hawser lab up "$@"
pod server w-1 sh -c 'echo "Hello from the pod on w-1" >/tmp/index.html; exec httpd -f -p 8080 -h /tmp'
pod client w-2 sleep infinity
kubectl get service server >/dev/null 2>&1 || kubectl expose pod server --port 80 --target-port 8080
kubectl wait --for condition=Ready --timeout 120s pod/server pod/client
kubectl get pods --output wide

echo
echo "The pod on w-2 fetches http://server:"
# A new Service takes a moment to reach DNS and every node.
kubectl exec client -- timeout 30 sh -c 'until wget -qO- http://server 2>/dev/null; do sleep 0.5; done'
echo
echo "Next:   node dist/cli.js check -f .hawser-lab/cluster.yaml"
echo "Remove: node dist/cli.js lab down"
