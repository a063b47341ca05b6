import type { Effect } from "../../util/change.ts";
import type { Task } from "../../util/task-graph.ts";
import type { Run } from "../run.ts";

/** Every step and its title, roughly in the order in which they run. */
const STEP_TITLES = {
  prepare: "prepare the host",
  snapshot: "save a snapshot",
  retire: "retire the old node",
  firewall: "set up the firewall",
  "confirm-firewall": "confirm the firewall with a new login",
  preflight: "probe the paths between hosts",
  "check-endpoint": "connect to the new API endpoint",
  "check-resolvers": "query the new DNS resolvers",
  "check-addresses": "check that the floating addresses are unused",
  enroll: "record what is being applied",
  "configure-control-plane": "configure the control plane",
  etcd: "wait for etcd",
  api: "wait for the API",
  "start-control-plane": "start the control plane",
  forget: "forget the lost node",
  nodes: "register the nodes",
  "roll-control-plane": "reconfigure the node",
  "join-etcd": "join etcd",
  "start-joined": "start the control plane",
  configure: "configure the node",
  join: "start the kubelet",
  "roll-worker": "reconfigure the node",
  "adopt-node": "mark the Node as managed",
  "checkpoint-workloads": "save the workloads' current versions",
  "unassign-addresses": "remove the Services' addresses",
  "remove-policy-table": "remove the policy engine's rules",
  objects: "apply the components",
  token: "give the agent its credential",
  addons: "apply the add-ons",
  "seal-etcd": "seal the etcd member",
  kubeconfig: "write the kubeconfig",
  kubeadm: "store kubeadm's configuration",
  ready: "wait for nodes and components",
  remove: "remove the node",
  record: "record what was applied",
  verify: "check the network",
  "verify-addresses": "check the floating addresses",
  "addons-ready": "wait for the add-ons",

  // `restore`
  unpack: "unpack the backup",
  decide: "commit to the restore",
  stop: "stop the control plane",
  "stop-etcd": "stop etcd",
  swap: "put the backup's data in place",
  restored: "finish the restore",

  // `down`
  "remove-firewall": "remove the firewall",
  wipe: "wipe the host",
  "wipe-control-plane": "wipe the host",
};

export type StepName = keyof typeof STEP_TITLES;

/** All steps of a name, or the one on a node. */
export type StepReference = StepName | `${StepName}:${string}`;

export interface Step extends Omit<Task<Run>, "title"> {
  name: StepName;
  /** Replaces the title in the table. */
  title?: string;
  after?: StepReference[];
  effects: Effect[];
}

export function getStepTitle({ name, title }: Pick<Step, "name" | "title">): string {
  return title ?? STEP_TITLES[name];
}

export function stepsIf(condition: unknown, ...steps: Step[]): Step[] {
  return condition ? steps : [];
}
