import { expect, it } from "vitest";
import { collectHostFacts } from "../../../inventory/facts.ts";
import { buildClusterInput, CONTROL_PLANE } from "../../../spec/testing.ts";
import { parseSpec } from "../../validate.ts";
import { compileSpec } from "../testing.ts";

const machine = {
  systemd: true,
  architecture: "x86_64",
  defaultLink: "ens5",
  links: [
    { name: "ens5", mac: "0a:00:00:00:00:05", mtu: 9001, addresses: ["192.0.2.11/24"] },
    { name: "ens6", mac: "0a:00:00:00:00:06", mtu: 9001, addresses: ["198.51.100.11/24"] },
    { name: "ens7", mac: "0a:00:00:00:00:07", mtu: 9001, addresses: ["10.244.0.7/20"] },
  ],
};

function getEniFiles(backend: string): Record<string, string> {
  const spec = parseSpec(buildClusterInput({ network: { plugin: "cilium", backend }, nodes: [CONTROL_PLANE] }));
  const hosts = { "cp-1": collectHostFacts(spec, spec.nodes[0], Object({ machine })) };
  const files = compileSpec(spec, { hosts }).hosts["cp-1"].files.filter(({ path }) => path.includes("hawser-eni"));
  return Object.fromEntries(files.map(({ path, content }) => [path, content]));
}

it("with eni, the network managers retain only the links of the default route and the cluster address", () => {
  expect(getEniFiles("eni")).toEqual({
    "/etc/NetworkManager/conf.d/zz-hawser-eni.conf": `[device-hawser-eni]
match-device=driver:ena;driver:ixgbevf;driver:vif;except:interface-name:ens5;except:interface-name:ens6;except:mac:0a:00:00:00:00:05;except:mac:0a:00:00:00:00:06
managed=0
`,
    "/etc/systemd/network/00-hawser-eni.network": `[Match]
Driver=ena ixgbevf vif
Name=!ens5 ens6
Property=!INTERFACE=ens5 INTERFACE=ens6 ID_NET_NAME_MAC=enx0a0000000005 ID_NET_NAME_MAC=enx0a0000000006

[Link]
Unmanaged=yes
`,
    "/etc/systemd/networkd.conf.d/hawser-eni.conf": `[Network]
ManageForeignRoutes=no
ManageForeignRoutingPolicyRules=no
`,
  });
});

it("with another backend, every ENI stays managed", () => {
  expect(getEniFiles("vxlan")).toEqual({});
});
