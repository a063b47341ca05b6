/** The TCP ports that every cluster uses and that cluster.yaml cannot change. */
export const PORTS = {
  api: 6443,
  balancer: 6444,
  etcdClient: 2379,
  etcdPeer: 2380,
  etcdMetrics: 2381,
  kubelet: 10250,
  kubeletHealth: 10248,
  proxyMetrics: 10249,
  ingressMetrics: 10254,
  proxyHealth: 10256,
  controllerManager: 10257,
  scheduler: 10259,
} as const;
