export const IMPORT_KINDS = ["rke", "rke2", "kubespray", "capa", "k0sctl", "kubeadm", "terraform"] as const;
export type ImportKind = (typeof IMPORT_KINDS)[number];

export const KIND_NAMES: Record<ImportKind, string> = {
  rke: "an RKE1 cluster.yml",
  rke2: "an RKE2 config.yaml",
  kubespray: "a Kubespray inventory",
  capa: "a Cluster API manifest for AWS",
  k0sctl: "a k0sctl.yaml",
  kubeadm: "a kubeadm configuration file",
  terraform: "the output of `terraform output -json`",
};

/** Patterns that identify each kind, most reliable first. They match text, since a file may not be YAML. */
const SIGNATURES: [ImportKind | "hawser", RegExp][] = [
  ["hawser", /\bapiVersion\W+hawser\//],
  ["capa", /\bcluster\.x-k8s\.io\/v\d/],
  ["k0sctl", /\bk0sctl\.k0sproject\.io\/v\d/],
  ["kubeadm", /\bkubeadm\.k8s\.io\/v\d/],
  ["terraform", /"(sensitive|terraform_version)" ?:/],
  ["kubespray", /\b(ansible_(ssh_)?host\b|(kube[_-](control[_-]plane|master|node)|k8s[_-]cluster)"?[:\]])/],
  ["rke", /\b(role|ssh_key_path|hostname_override|kubernetes_version)"? ?:/],
  ["hawser", /\broles"? ?:/],
  ["rke2", /^\W{0,4}(tls-san|cni|write-kubeconfig-mode|cluster-cidr|token|server|profile|node-[a-z]+)\+?"? ?:/m],
];

/** Returns the detected kind of `text`, unless it equals `declaredKind`. */
export function detectOtherKind(text: string, declaredKind: ImportKind): ImportKind | "hawser" | undefined {
  const detectedKind = SIGNATURES.find(([, signature]) => signature.test(text))?.[0];
  return detectedKind === declaredKind ? undefined : detectedKind;
}
