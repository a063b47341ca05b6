import type { V1ServiceAccount } from "@kubernetes/client-node";
import pLimit from "p-limit";
import { withQuery } from "../../../kube/client.ts";
import type { DefaultAccountsConfig } from "../../../protocol/agent-config.ts";
import type { ControllerContext } from "../context.ts";

/** Skips a ServiceAccount whose `automountServiceAccountToken` is already set, to either value. */
export function startDefaultAccounts(
  { except }: DefaultAccountsConfig,
  { kube, watch, reconcile }: ControllerContext,
): void {
  const unsetAccounts = watch(
    withQuery("/api/v1/serviceaccounts", { fieldSelector: "metadata.name=default" }),
    ({ metadata: { namespace = "", resourceVersion } = {}, automountServiceAccountToken }: V1ServiceAccount) =>
      automountServiceAccountToken === undefined && !except.includes(namespace) ? [{ namespace, resourceVersion }] : [],
  );
  reconcile("default accounts", [unsetAccounts], async () => {
    await pLimit(8).map([...(unsetAccounts.current?.values() ?? [])].flat(), ({ namespace, resourceVersion }) =>
      kube.patchUnlessChanged(`/api/v1/namespaces/${namespace}/serviceaccounts/default`, resourceVersion, {
        automountServiceAccountToken: false,
      }),
    );
  });
}
