import { minBy } from "es-toolkit";
import type { Credential } from "../../agent/probe/health/credentials.ts";
import type { Cause } from "../causes.ts";
import { formatCount } from "../format.ts";
import type { HealthRule, Problem } from "./problem.ts";

const DAY_MS = 24 * 3600 * 1000;
const MAX_WARNING_MS = 30 * DAY_MS;
/** A kubelet renews by 90% of the lifetime, so a short-lived certificate is overdue only after that. */
const MAX_WARNING_RATIO = 0.09;

const RENEW = "Run `hawser up`, which renews it.";
const AUTHORITY_FIX =
  "Replace the CA, following Kubernetes' procedure for a manual rotation. Hawser does not rotate CAs.";
const SERVING_FIX =
  "Run `systemctl restart kubelet` there, and check in `kubectl get csr` that its request is approved.";

const KINDS: Record<
  Credential["kind"],
  { title: string; managedFix: string; unmanagedFix: string; consequences?: Cause[] }
> = {
  authority: { title: "a CA certificate", managedFix: AUTHORITY_FIX, unmanagedFix: AUTHORITY_FIX },
  "control-plane": {
    title: "a control plane certificate",
    managedFix: RENEW,
    unmanagedFix: "Run `kubeadm certs renew all` there, and restart the static pods.",
    consequences: ["control-plane-down", "etcd-member"],
  },
  "kubelet-client": {
    title: "the kubelet's client certificate",
    managedFix: RENEW,
    unmanagedFix: "Issue a new kubelet.conf with `kubeadm kubeconfig user`, and restart the kubelet.",
    consequences: ["kubelet-down"],
  },
  "kubelet-serving": { title: "the kubelet's serving certificate", managedFix: SERVING_FIX, unmanagedFix: SERVING_FIX },
  "agent-token": { title: "hawser-agent's token", managedFix: RENEW, unmanagedFix: RENEW },
};

export const findCredentialProblems: HealthRule = ({ credentials, time, isManaged }) => {
  const expiring = credentials.filter(
    ({ issued, expires }) => expires - time < Math.min(MAX_WARNING_MS, MAX_WARNING_RATIO * (expires - issued)),
  );
  return [...Map.groupBy(expiring, ({ kind }) => kind)].map(([kind, group]): Problem => {
    const { title, managedFix, unmanagedFix, consequences } = KINDS[kind];
    const remainingMs = (minBy(group, ({ expires }) => expires)?.expires ?? time) - time;
    const isExpired = remainingMs <= 0;
    return {
      cause: "certificate-expiry",
      message: `${title} ${isExpired ? "has expired" : `expires within ${formatCount(Math.ceil(remainingMs / DAY_MS), "day")}`}`,
      fix: isManaged ? managedFix : unmanagedFix,
      evidence: group.map(({ path, expires }) => `${path} is valid until ${new Date(expires).toISOString()}`),
      blocksPods: isExpired && ["kubelet-client", "kubelet-serving", "agent-token"].includes(kind),
      consequences: isExpired ? consequences : [],
    };
  });
};
