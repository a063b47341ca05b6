import { parse } from "yaml";

export interface Credentials {
  ca: string;
  cert: string;
  key: string;
}

/** The certificates in a kubeconfig that kubeadm wrote. */
export function parseCredentials(kubeconfig: string): Credentials {
  const { clusters, users } = parse(kubeconfig);
  const decode = (text: string): string => Buffer.from(text, "base64").toString();
  return {
    ca: decode(clusters[0].cluster["certificate-authority-data"]),
    cert: decode(users[0].user["client-certificate-data"]),
    key: decode(users[0].user["client-key-data"]),
  };
}

/** One of kubeadm's kubeconfigs, with `server` in place of its own. */
export function withServer(kubeconfig: string, server: string): string {
  return kubeconfig.replace(/^(\s*server: ).*$/m, (_, key) => key + server);
}
