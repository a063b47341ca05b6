import type { HostFacts } from "../../../state/host-facts.ts";
import { toUnit } from "../../../util/formats.ts";
import { MANAGER_FILES } from "../../components/network-managers.ts";
import type { HostFile } from "../../types.ts";

/** The drivers of EC2's network interfaces. */
const ENI_DRIVERS = ["ena", "ixgbevf", "vif"];

/**
 * Configures the host's network managers to ignore every ENI but `hostLinks`; DHCP on those that Cilium attaches would
 * replace its routes. Links are excepted by MAC too, since a new instance type renames them.
 */
export function buildEniManagerFiles({ link, hostLinks = [{ name: link.name }] }: HostFacts): HostFile[] {
  const names = hostLinks.map(({ name }) => name);
  const macs = hostLinks.flatMap(({ mac }) => mac ?? []);
  const devices = [
    ...ENI_DRIVERS.map((driver) => `driver:${driver}`),
    ...names.map((name) => `except:interface-name:${name}`),
    ...macs.map((mac) => `except:mac:${mac}`),
  ];
  // networkd cannot negate MACAddress=, and a negated Name= still matches a link by its alternative names.
  const properties = [
    ...names.map((name) => `INTERFACE=${name}`),
    ...macs.map((mac) => `ID_NET_NAME_MAC=enx${mac.replaceAll(":", "")}`),
  ];
  const match = { Driver: ENI_DRIVERS.join(" "), Name: `!${names.join(" ")}`, Property: `!${properties.join(" ")}` };
  return [
    // Not `unmanaged-devices`, where an `except:` would also override the user's own entries.
    {
      path: MANAGER_FILES.networkManagerEni,
      content: toUnit({ "device-hawser-eni": { "match-device": devices.join(";"), managed: "0" } }),
    },
    { path: MANAGER_FILES.networkdEni, content: toUnit({ Match: match, Link: { Unmanaged: "yes" } }) },
    {
      path: MANAGER_FILES.networkdEniRoutes,
      content: toUnit({ Network: { ManageForeignRoutes: "no", ManageForeignRoutingPolicyRules: "no" } }),
    },
  ].map((file) => ({ ...file, early: true }));
}
