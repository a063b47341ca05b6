/** The secrets that all control planes share, by path under the PKI directory. */
export type ClusterPki = Record<string, string>;

/** A restart renews no other certificate in the PKI directory, such as one of the operator's own. */
export const ISSUED_BY_KUBEADM =
  /^((apiserver(-etcd-client|-kubelet-client)?|front-proxy-client|etcd\/(server|peer|healthcheck-client))\.crt|[\w-]+\.conf)$/;
