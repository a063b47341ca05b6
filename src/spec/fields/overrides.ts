import * as z from "zod";
import { field } from "../field.ts";
import { flagValue, freeForm, matching, secret } from "../types.ts";

const flagName = matching("flag name", /^[a-z][a-z\d_-]*$/, "Write it in lower case, without the leading dashes.");
const checkName = matching("check name", /^\w[\w./-]*$/, "Give each check its own entry, as kubeadm names it: NumCPU.");

const flags = z.record(flagName, z.union([flagValue(), secret()]));

const kubeadm = z.strictObject({
  clusterConfiguration: field(freeForm().prefault({}), {
    description: "Merged into kubeadm's ClusterConfiguration (v1beta4).",
    example: { apiServer: { extraArgs: [{ name: "event-ttl", value: "2h" }] } },
  }),
  ignorePreflightErrors: field(z.array(checkName).prefault([]), {
    description: "kubeadm preflight checks whose failure is only a warning.",
    example: ["NumCPU"],
  }),
});

const settings = z.strictObject({
  kubeadm: field(kubeadm.prefault({}), {
    description: "Settings for kubeadm.",
    example: { ignorePreflightErrors: ["NumCPU"] },
  }),
  kubelet: field(freeForm().prefault({}), {
    description: "Merged into the KubeletConfiguration of every node.",
    example: { maxPods: 200 },
  }),
  kubeletArgs: field(flags.prefault({}), {
    description: "Command-line flags for the kubelet, named without dashes.",
    example: { v: "2" },
  }),
  kubeProxy: field(freeForm().prefault({}), {
    description: "Merged into the KubeProxyConfiguration.",
    example: { conntrack: { maxPerCore: 65536 } },
  }),
  containerd: field(freeForm().prefault({}), {
    description: "Merged into containerd's config.toml (version 2), written as a mapping.",
    example: { debug: { level: "info" } },
  }),
});

export const overrides = field(settings.prefault({}), {
  description:
    "Settings passed through to the programs that Hawser sets up. What has a field of its own is refused. A value can be a secret: `{ env: NAME }` or `{ file: PATH }`.",
  example: { kubelet: { maxPods: 200 } },
});

const nodeSettings = z.strictObject({
  kubelet: field(freeForm().optional(), {
    description: "Merged into `overrides.kubelet`.",
    example: { maxPods: 250 },
  }),
  kubeletArgs: field(flags.optional(), {
    description: "Merged into `overrides.kubeletArgs`.",
    example: { v: "4" },
  }),
  containerd: field(freeForm().optional(), {
    description: "Merged into `overrides.containerd`.",
    example: { debug: { level: "debug" } },
  }),
});

export const nodeOverrides = field(nodeSettings.optional(), {
  description: "Overrides for this node alone. kubeadm and kube-proxy have one configuration for all nodes.",
  example: { kubelet: { maxPods: 250 } },
});
