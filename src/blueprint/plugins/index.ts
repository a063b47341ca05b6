import type { Spec } from "../../spec/index.ts";
import type { NetworkPlugin } from "../types.ts";
import { aci } from "./aci/index.ts";
import { calico } from "./calico/index.ts";
import { canal } from "./canal/index.ts";
import { cilium } from "./cilium/index.ts";
import { flannel } from "./flannel/index.ts";
import { mesh } from "./mesh/index.ts";
import { none } from "./none/index.ts";

const PLUGINS: Record<Spec["network"]["plugin"], NetworkPlugin> = { mesh, flannel, canal, calico, cilium, aci, none };

export function getPlugin(spec: Spec): NetworkPlugin {
  return PLUGINS[spec.network.plugin];
}
