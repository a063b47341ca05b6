/** A host's state, and what its agent would report of it. */
import { X509Certificate } from "node:crypto";
import { mapValues } from "es-toolkit";
import { digestAllowlists } from "../../src/firewall/allowlist.ts";
import { createHostState } from "../../src/inventory/testing.ts";
import { PATHS, UNITS } from "../../src/protocol/paths.ts";
import { COMPONENTS } from "../../src/protocol/rpc.ts";
import { computeSha256 } from "../../src/util/checksum.ts";

export const YEAR_MS = 365 * 24 * 3600 * 1000;
export const DEFAULT_ISSUER = "https://kubernetes.default.svc.cluster.local";
/** A file that has this word crashes the unit or the component that reads it. */
export const FAULT_MARKER = "faulty";

/** All that `down` removes. */
export const createDisk = () => ({
  record: undefined,
  applied: undefined,
  hasCurrentAgent: false,
  files: {},
  sysctls: {},
  images: [],
  activeUnits: [],
  enabledUnits: [],
  pki: undefined,
  credentialExpiry: undefined,
  token: undefined,
  /** What the kubelet last started with. */
  kubeletVersion: undefined,
  /** The kubeadm configuration that the manifests were generated from, and that each running component has. */
  generated: undefined,
  manifests: {},
  hasEtcdData: false,
  kubeconfigMode: undefined,
  firewall: undefined,
  checkpoint: undefined,
});

export class MemoryHost {
  disk = createDisk();
  isPoweredOn = true;
  /** NotReady for a reason that no run repairs. */
  isBroken = false;
  /** From a restart until the health gate has looked at it. */
  isRestarting = false;
  failingComponents = [];
  linkMtu = 1500;
  lockOwner: object | undefined;
  readonly name: string;
  readonly address: string;
  readonly cluster;

  constructor(cluster, name: string, address: string) {
    this.cluster = cluster;
    this.name = name;
    this.address = address;
  }

  get isControlPlane() {
    return this.name.startsWith("cp");
  }

  get isFaulty() {
    return Object.values(this.disk.files).some(({ content }) => content.includes(FAULT_MARKER));
  }

  get isReady() {
    const runs = [UNITS.kubelet, UNITS.containerd].every((unit) => this.disk.activeUnits.includes(unit));
    return this.isPoweredOn && runs && !this.isBroken;
  }

  get runsEtcd() {
    return this.isPoweredOn && this.disk.hasEtcdData && "etcd" in this.disk.manifests;
  }

  get servesApi() {
    return this.runsEtcd && "kube-apiserver" in this.disk.manifests && this.cluster.hasQuorum;
  }

  get kubeadmConfig() {
    return this.disk.files[PATHS.kubeadmConfig]?.content;
  }

  listChangedComponents() {
    const { generated, manifests } = this.disk;
    return generated ? COMPONENTS.filter((name) => manifests[name] !== generated) : [];
  }

  listIssuers() {
    const config = this.disk.manifests["kube-apiserver"];
    return config && (config.match(/(?<=service-account-issuer\s+value: )\S+/g) ?? [DEFAULT_ISSUER]);
  }

  getNodeStatus() {
    const { kubeletVersion } = this.disk;
    if (!kubeletVersion && !this.cluster.reportedNodes.has(this.name)) return undefined;
    return {
      conditions: [{ type: "Ready", status: this.isReady ? "True" : this.isPoweredOn ? "False" : "Unknown" }],
      nodeInfo: { kubeletVersion: `v${kubeletVersion ?? this.cluster.reportedNodes.get(this.name)}` },
      addresses: [{ type: "InternalIP", address: this.address }],
      allocatable: { pods: "110" },
    };
  }

  observe() {
    const { disk } = this;
    const { record, pki, firewall, manifests, hasEtcdData } = disk;
    const recordedFiles = Object.entries(disk.files).filter(([path]) => record?.files[path]);
    const isFailing = (name) =>
      !(name in manifests) || this.failingComponents.includes(name) || (name === "kube-apiserver" && !this.servesApi);
    return createHostState({
      machine: {
        ...createHostState().machine,
        links: [{ name: "eth0", mtu: this.linkMtu, addresses: [`${this.address}/24`] }],
      },
      record,
      applied: disk.applied,
      installed: {
        agent: disk.hasCurrentAgent,
        executables: record?.programs ?? [],
        modules: record?.modules ?? [],
        sysctls: disk.sysctls,
        files: mapValues(Object.fromEntries(recordedFiles), ({ content, mode }) => ({
          sha256: computeSha256(content),
          mode,
        })),
        artifacts: mapValues(record?.artifacts ?? {}, ({ version }) => version),
        cached: [],
        images: record ? disk.images : [],
        units: (record?.units ?? []).filter(
          (unit) => disk.activeUnits.includes(unit) && disk.enabledUnits.includes(unit),
        ),
      },
      activeUnits: disk.activeUnits,
      kubernetesMarkerPath: pki && PATHS.ca,
      caFingerprint: pki && new X509Certificate(pki["ca.crt"]).fingerprint256,
      kubeletCredentialExpires: disk.credentialExpiry,
      token: disk.token,
      controlPlane: {
        hasPki: Boolean(pki?.["ca.key"]),
        hasEtcdData,
        etcdIdentity: this.runsEtcd ? this.cluster.etcdIdentity : undefined,
        generated: Boolean(disk.generated),
        drifted: this.listChangedComponents(),
        version: /kubernetesVersion: v(\S+)/.exec(manifests["kube-apiserver"] ?? "")?.[1],
        issuers: this.listIssuers(),
        etcdListens: this.runsEtcd,
        failing: COMPONENTS.filter(isFailing),
        kubeconfigMode: disk.kubeconfigMode,
        certificates: {},
      },
      firewall: {
        hasNft: true,
        managers: [],
        present: Boolean(firewall),
        confirmed: firewall && {
          ...firewall,
          intact: true,
          nodes: digestAllowlists(firewall.admitted, this.cluster.listNodeAdmissions()),
        },
      },
    });
  }
}
