/**
 * One cluster of 3 control planes and a worker, under `profile: cis`, serves every suite here.
 * A suite leaves it as it found it.
 */

import { beforeAll } from "vitest";
import { BUSYBOX_IMAGE, importImage } from "../../src/lab/index.ts";
import { testAddons } from "./suites/addons.ts";
import { testNetworkCheck } from "./suites/check.ts";
import { testCisProfile } from "./suites/cis.ts";
import { testConvergence } from "./suites/convergence.ts";
import { testFirewall } from "./suites/firewall.ts";
import { testHealthGate } from "./suites/health-gate.ts";
import { testIngress } from "./suites/ingress.ts";
import { testNetworkPolicy } from "./suites/network-policy.ts";
import { testOutages } from "./suites/outages.ts";
import { testPodNetwork } from "./suites/pod-network.ts";
import { testServingCertificates } from "./suites/serving-certificates.ts";
import { testTools } from "./suites/tools.ts";
import { useCluster } from "./support/cluster.ts";

const cluster = useCluster({ controlPlanes: 3, workers: 1, extraHosts: ["outsider"] }, (file) => {
  file.profile = "cis";
  // The default from Kubernetes 1.34.10 on. The other lab tests run iptables, the default of the lab's release.
  file.network = { kubeProxy: "nftables" };
});
beforeAll(() => importImage(cluster.lab, BUSYBOX_IMAGE));

testPodNetwork(cluster);
testNetworkPolicy(cluster);
testServingCertificates(cluster);
testCisProfile(cluster);
testIngress(cluster);
testFirewall(cluster);
testNetworkCheck(cluster);
testTools(cluster);
testConvergence(cluster);
testAddons(cluster);
testHealthGate(cluster);
// Last, since it reboots every host.
testOutages(cluster);
