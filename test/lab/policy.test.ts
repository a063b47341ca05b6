/** Real agents, CNI plugins, kube-proxy and packets, against a real API server. Pods are plain network namespaces. */
import { testAdmission } from "./policy/admission.ts";
import { testForgery } from "./policy/forgery.ts";
import { testRecovery } from "./policy/recovery.ts";
import { testDocumentedCases, testRandomSets } from "./policy/semantics.ts";
import { testServices } from "./policy/services.ts";
import { useShopFixture } from "./policy/shop.ts";

const fixture = useShopFixture();

testDocumentedCases(fixture);
testRandomSets(fixture, { from: 1, to: 40 });
testServices(fixture, "nftables");
testAdmission(fixture);
testForgery(fixture);
testRecovery(fixture);
