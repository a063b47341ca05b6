/** The CIS profile's changes to the configuration of Kubernetes components. */
import { PATHS } from "../../../protocol/paths.ts";
import type { Spec } from "../../../spec/index.ts";
import { mergeSettings, type Settings } from "../../../util/merge.ts";
import { toKubeadmArgs } from "../../merge.ts";

export const API_SERVER_DIRECTORY = `${PATHS.config}/apiserver`;
export const ADMISSION_CONFIG = `${API_SERVER_DIRECTORY}/admission.yaml`;
export const AUDIT_POLICY = `${API_SERVER_DIRECTORY}/audit-policy.yaml`;
export const AUDIT_DIRECTORY = "/var/log/kube-audit";

/** The values that the kubelet requires when `protectKernelDefaults` prevents it from setting them. */
export const KERNEL_DEFAULTS = {
  "vm.overcommit_memory": "1",
  "vm.panic_on_oom": "0",
  "kernel.panic": "10",
  "kernel.panic_on_oops": "1",
  "kernel.keys.root_maxkeys": "1000000",
  "kernel.keys.root_maxbytes": "25000000",
};

const CIPHERS = ["ECDSA", "RSA"].flatMap((key) =>
  ["AES_128_GCM_SHA256", "AES_256_GCM_SHA384", "CHACHA20_POLY1305_SHA256"].map(
    (cipher) => `TLS_ECDHE_${key}_WITH_${cipher}`,
  ),
);

export const isCis = ({ profile }: Spec): boolean => profile === "cis";

export function hardenKubelet(spec: Spec, configuration: Settings): Settings {
  if (!isCis(spec)) return configuration;
  return {
    ...configuration,
    protectKernelDefaults: true,
    // For manually joined nodes too, since the API server accepts no other certificate.
    serverTLSBootstrap: true,
    readOnlyPort: 0,
    seccompDefault: true,
    podPidsLimit: 16384,
    tlsCipherSuites: CIPHERS,
  };
}

export function hardenControlPlane(spec: Spec, configuration: Settings): Settings {
  if (!isCis(spec)) return configuration;
  const buildVolume = (name: string, path: string, readOnly: boolean): Settings => ({
    name,
    hostPath: path,
    mountPath: path,
    readOnly,
    pathType: "DirectoryOrCreate",
  });
  return mergeSettings(configuration, {
    apiServer: {
      extraArgs: toKubeadmArgs({
        profiling: "false",
        "admission-control-config-file": ADMISSION_CONFIG,
        "audit-policy-file": AUDIT_POLICY,
        "audit-log-path": `${AUDIT_DIRECTORY}/audit.log`,
        "audit-log-maxage": 30,
        "audit-log-maxbackup": 10,
        "audit-log-maxsize": 100,
        "kubelet-certificate-authority": PATHS.ca,
        "service-account-extend-token-expiration": "false",
        "tls-cipher-suites": CIPHERS.join(","),
      }),
      extraVolumes: [
        buildVolume("cis-config", API_SERVER_DIRECTORY, true),
        buildVolume("audit-log", AUDIT_DIRECTORY, false),
      ],
    },
    controllerManager: { extraArgs: toKubeadmArgs({ profiling: "false", "terminated-pod-gc-threshold": 1000 }) },
    scheduler: { extraArgs: toKubeadmArgs({ profiling: "false" }) },
  });
}
