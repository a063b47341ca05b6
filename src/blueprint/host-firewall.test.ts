import { readFileSync } from "node:fs";
import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { parseSshPorts } from "../agent/firewall/ssh-ports.ts";
import { buildSecurityGroups } from "../aws/security-groups.ts";
import { buildAllowRules, formatFirewalldZone, withUfwSection } from "../firewall/allow-rules.ts";
import { buildAllowlist } from "../firewall/allowlist.ts";
import { removeNestedRanges } from "../firewall/ranges.ts";
import { formatRuleset } from "../firewall/ruleset.ts";
import { buildClusterInput, CONTROL_PLANE, listProblems } from "../spec/testing.ts";
import { cidrContains, getNetworkCidr } from "../util/address.ts";
import { listFlows } from "./compile.ts";
import { compileFirewalls } from "./host-firewall.ts";
import { withPortTable } from "./port-table.ts";
import { parseSpec } from "./validate.ts";

it("the port table in docs/firewall.md is current; run `npm run generate`", () => {
  const page = readFileSync("docs/firewall.md", "utf8");
  const stripPadding = (text: string) => text.replace(/ +\|/g, " |").replace(/-{3,}/g, "---");
  expect(stripPadding(page)).toBe(stripPadding(withPortTable(page)));
  expect(stripPadding(page)).toContain("| all | tcp | 2379 | control-planes | control-planes |");
});

describe("an additional rule", () => {
  const cidrBlocks = ["198.51.100.0/24"];
  const withRule = (rule: object) => buildClusterInput({ firewall: { additionalNodeIngressRules: [rule] } });

  it.each([
    [{ protocol: "TCP", fromPort: 9100 }, ["tcp", 9100, 9100]],
    [{ protocol: 17, fromPort: 1, toPort: 9 }, ["udp", 1, 9]],
    [{ protocol: -1, fromPort: -1, toPort: -1 }, ["all", undefined, undefined]],
    [{ protocol: "4", fromPort: -1, toPort: 65535 }, [4, undefined, undefined]],
    [{ protocol: "icmp", fromPort: 8, toPort: -1 }, ["icmp", 8, undefined]],
    [{ protocol: "icmpv6" }, [58, undefined, undefined]],
  ])("%j becomes a flow", (rule, traffic) => {
    const flow = listFlows(parseSpec(withRule({ ...rule, cidrBlocks }))).find(({ additional }) => additional);
    expect([flow?.protocol, flow?.fromPort, flow?.toPort]).toEqual(traffic);
  });

  it.each([
    [{ protocol: "gre", cidrBlocks }, 'protocol: "gre" is not a protocol'],
    [{ protocol: "tcp", cidrBlocks }, "fromPort: a tcp rule needs a port"],
    [{ protocol: "udp", fromPort: 9, toPort: 8, cidrBlocks }, "toPort: the range 9 to 8 ends before it starts"],
    [{ protocol: "icmp", fromPort: -1, toPort: 4, cidrBlocks }, "fromPort: ICMP has no type -1 with code 4"],
    [{ protocol: "4", cidrBlocks: ["::/0"] }, "::/0 is not IPv4. Put it in ipv6CidrBlocks."],
    [{ protocol: "4" }, "admits only the control planes"],
    [{ protocol: "4", sourceSecurityGroupIds: ["sg-1"] }, "without `aws`, security groups admit nobody"],
  ])("%j is reported", (rule, problem) => {
    expect(listProblems(withRule(rule))).toEqual([expect.stringContaining(problem)]);
  });

  it("has its description omitted from the ruleset and restricted to EC2's character set", () => {
    const spec = parseSpec(withRule({ description: `"\n} <é> ${"x".repeat(300)}`, protocol: "50", cidrBlocks }));
    const { policyOf, listed } = compileFirewalls(spec, {});
    expect(spec.nodes.map((node) => formatRuleset(policyOf(node), listed, [22])).join()).not.toContain("xxx");
    const [group] = buildSecurityGroups(spec, { ranges: [], controlPlaneAddresses: [] });
    expect(group?.rules.find(({ protocol }) => protocol === "50")?.description).toMatch(/^hawser: [ }x]{247}$/);
  });
});

it("NodePorts have their flows when Cilium serves them", () => {
  const network = { plugin: "cilium", cilium: { kubeProxyReplacement: true }, nodePortRange: "31000-31999" };
  expect(
    listFlows(parseSpec(buildClusterInput({ network }))).filter(({ fromPort }) => fromPort === 31000),
  ).toHaveLength(2);
});

it("firewalld's zone contains pod ranges only", () => {
  const getZoneRanges = (overrides: object) => {
    const spec = parseSpec(buildClusterInput(overrides));
    const { policyOf, listed } = compileFirewalls(spec, {});
    const [policy] = spec.nodes.map(policyOf);
    return policy && formatFirewalldZone(buildAllowRules(policy, listed))?.match(/[\d.]+\/\d+/g);
  };
  expect(getZoneRanges({ network: { podCidrs: ["10.42.0.0/16"] } })).toEqual(["10.42.0.0/17", "10.42.128.0/17"]);
  expect(
    getZoneRanges({ network: { plugin: "cilium", backend: "eni" }, aws: { region: "eu-west-1" } }),
  ).toBeUndefined();
});

it("adding a worker changes no host's policy", () => {
  const link = { name: "eth0", mtu: 1500, networks: ["198.51.100.0/24"] };
  const compilePolicies = (workers: string[]) => {
    const spec = parseSpec(buildClusterInput({ nodes: [CONTROL_PLANE, ...workers.map((address) => ({ address }))] }));
    const hosts = spec.nodes.map(({ name, address }) => [name, { arch: "amd64", addresses: [address], link }]);
    return spec.nodes.slice(0, 2).map(compileFirewalls(spec, Object.fromEntries(hosts)).policyOf);
  };
  expect(compilePolicies(["198.51.100.21", "198.51.100.22"])).toEqual(compilePolicies(["198.51.100.21"]));
});

it("a manually joined node is allowlisted only for valid addresses within joinCidrs", () => {
  const baseNode = { name: "n", controlPlane: false, podCidrs: [] };
  const nodeInfos = [
    { ...baseNode, declared: true, addresses: ["192.0.2.1"] },
    {
      ...baseNode,
      declared: false,
      addresses: ["0.0.0.0/0", "1.1.1.1 } flush ruleset", "198.51.100.7", "2001:DB8:0::7"],
    },
  ];
  const listAllowedAddresses = (joinCidrs: string[]) =>
    buildAllowlist(nodeInfos, joinCidrs).map(({ address }) => address);
  expect(listAllowedAddresses([])).toEqual(["192.0.2.1", "198.51.100.7", "2001:db8::7"]);
  expect(listAllowedAddresses(["198.51.100.0/24"])).toEqual(["192.0.2.1", "198.51.100.7"]);
});

it("removeNestedRanges returns only the ranges that no other range contains", async () => {
  const range = fc
    .tuple(fc.nat(255), fc.integer({ min: 22, max: 32 }))
    .map(([last, bits]) => getNetworkCidr(`10.0.0.${last}/${bits}`));
  const property = fc.property(fc.array(fc.oneof(range, fc.constantFrom("::/0", "fd00::/8"))), (ranges) => {
    const expected = ranges.filter((a) => !ranges.some((b) => a !== b && cidrContains(b, a)));
    expect(removeNestedRanges(ranges).toSorted()).toEqual([...new Set(expected)].sort());
  });
  await fc.assert(property, { seed: 1, numRuns: 50 });
});

it.each(["*filter\nCOMMIT\n", "*filter\nCOMMIT", "*filter\r\nCOMMIT\r\n", ""])(
  "ufw's file %j is restored when the managed section is removed",
  (text) => {
    const buildPortRules = (port: number) => ({
      input: [{ name: "a", protocol: "tcp" as const, fromPort: port, source: "192.0.2.0/24" }],
      pods: [],
      onlyPods: [],
    });
    const edited = `${withUfwSection(text, 4, buildPortRules(1))}# unmanaged\n`;
    const changed = withUfwSection(edited, 4, buildPortRules(2));
    expect(changed).toBe(edited.replace("--dport 1", "--dport 2"));
    expect(withUfwSection(changed, 4)).toBe(`${text}# unmanaged\n`);
  },
);

it("SSH ports come from sshd's settings and from active sockets", () => {
  const sshd = "port 22\nlistenaddress [::]:2200\nlistenaddress 192.0.2.1:2201 rdomain a\nx11displayoffset 10\n";
  const sockets = "Listen=[::]:2202 (Stream)\nActiveState=active\n\nListen=[::]:2203 (Stream)\nActiveState=inactive\n";
  expect(parseSshPorts(sshd, sockets)).toEqual([22, 2200, 2201, 2202]);
});
