/** Security groups through the real SDK, against moto. Each test has a VPC of its own. */
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, afterEach, describe, expect, it, onTestFinished, vi } from "vitest";
import { applyFirewall, down, type FirewallOptions, parseSpec, type Spec, up } from "../../src/index.ts";
import { buildErrorResponse, type MotoResponse, REGION, useMoto } from "./support/moto.ts";

const moto = useMoto();
const [NODE, CONTROL_PLANE, WORKER] = ["node", "control-plane", "worker"].map((role) => `hawser-prod-${role}`) as [
  string,
  string,
  string,
];
const apply = (spec: Spec, options?: FirewallOptions) => applyFirewall(spec, { ...options, only: "aws" });
const remove = (spec: Spec) => down(spec, { name: "prod", onlyAws: true });

const usedActions = new Set<string>();
afterEach(() => {
  for (const action of moto.calls) usedActions.add(`ec2:${action}`);
});
afterAll(() => {
  const [, policy = ""] = /```json\n(.*?)```/s.exec(readFileSync("docs/aws.md", "utf8")) ?? [];
  const granted = JSON.parse(policy).Statement.flatMap(({ Action }: { Action: string[] }) => Action);
  expect(granted, "the IAM policy in docs/aws.md").toEqual(expect.arrayContaining([...usedActions]));
});

/** cp-1 at 10.0.1.10 and w-1 at the address given, both in an unmanaged group named `unmanaged`. */
async function createVpcFixture(workerAddress = "10.0.1.20") {
  const { ec2 } = moto;
  const VpcId = (await ec2.createVpc({ CidrBlock: "10.0.0.0/16" })).Vpc?.VpcId;
  const unmanagedGroupId =
    (await ec2.createSecurityGroup({ VpcId, GroupName: "unmanaged", Description: "ssh" })).GroupId ?? "";
  const subnets = new Map<string, string | undefined>();
  const launch = async (PrivateIpAddress: string) => {
    const CidrBlock = PrivateIpAddress.replace(/\d+$/, "0/24");
    if (!subnets.has(CidrBlock))
      subnets.set(CidrBlock, (await ec2.createSubnet({ VpcId, CidrBlock })).Subnet?.SubnetId);
    const placement = { SubnetId: subnets.get(CidrBlock), PrivateIpAddress, SecurityGroupIds: [unmanagedGroupId] };
    const { Instances } = await ec2.runInstances({ ImageId: "ami-12345678", MinCount: 1, MaxCount: 1, ...placement });
    return Instances?.[0]?.InstanceId ?? "";
  };
  await launch("10.0.1.10");
  const instanceId = await launch(workerAddress);
  const nodes = [
    { name: "cp-1", address: "10.0.1.10", roles: ["control-plane", "worker"] },
    { name: "w-1", address: "w-1.example.org", instanceId },
  ];
  const Filters = [{ Name: "vpc-id", Values: [VpcId ?? ""] }];
  const groups = async () => (await ec2.describeSecurityGroups({ Filters })).SecurityGroups ?? [];
  const group = async (name: string) => (await groups()).find(({ GroupName }) => GroupName === name);
  const interfaces = async () => (await ec2.describeNetworkInterfaces({ Filters })).NetworkInterfaces ?? [];
  return {
    VpcId,
    unmanagedGroupId,
    nodes,
    launch,
    group,
    interfaces,
    spec: (overrides: object = {}) =>
      parseSpec({
        name: "prod",
        nodes,
        ingress: { controller: "none" },
        aws: { region: REGION, vpcId: VpcId },
        ...overrides,
      }),
    /** Each rule as "protocol from-to source". */
    async rules(name: string) {
      const names = new Map((await groups()).map(({ GroupId, GroupName }) => [GroupId, GroupName]));
      const rules = (await group(name))?.IpPermissions?.flatMap(({ IpProtocol, FromPort = -1, ToPort, ...sources }) =>
        [
          ...(sources.IpRanges ?? []).map(({ CidrIp }) => CidrIp),
          ...(sources.Ipv6Ranges ?? []).map(({ CidrIpv6 }) => CidrIpv6),
          ...(sources.UserIdGroupPairs ?? []).map(({ GroupId }) => names.get(GroupId)),
        ].map((source) => `${IpProtocol} ${FromPort < 0 ? "" : `${FromPort}-${ToPort} `}${source}`),
      );
      return rules?.sort();
    },
    /** Each interface's groups, by its address. */
    async attached() {
      const entries = (await interfaces()).map((live) => [
        live.PrivateIpAddress,
        live.Groups?.map(({ GroupName }) => GroupName).sort(),
      ]);
      return Object.fromEntries(entries);
    },
    async addInterface(PrivateIpAddress: string) {
      const created = await ec2.createNetworkInterface({
        SubnetId: subnets.get("10.0.1.0/24"),
        PrivateIpAddress,
        Groups: [unmanagedGroupId],
      });
      await ec2.attachNetworkInterface({
        InstanceId: instanceId,
        DeviceIndex: 1,
        NetworkInterfaceId: created.NetworkInterface?.NetworkInterfaceId,
      });
    },
  };
}

async function expectNoChanges(spec: Spec) {
  moto.calls = [];
  expect((await apply(spec)).changes).toEqual([]);
  expect(moto.writes).toEqual([]);
}

describe("the tag that load balancer controllers look for", () => {
  const TAG = { Key: "kubernetes.io/cluster/prod", Value: "shared" };
  const listTaggedGroups = async (vpc: Awaited<ReturnType<typeof createVpcFixture>>) => {
    const groups = await Promise.all(["unmanaged", NODE, CONTROL_PLANE].map(vpc.group));
    return groups.filter((group) => group?.Tags?.some(({ Key }) => Key === TAG.Key)).map((group) => group?.GroupName);
  };

  it("is on exactly one group of each instance, whether or not the user tags one", async () => {
    const vpc = await createVpcFixture();
    const spec = vpc.spec({ kubernetes: { cloudProvider: "external" } });
    await apply(spec);
    expect(await listTaggedGroups(vpc)).toEqual([NODE]);

    await moto.ec2.createTags({ Resources: [vpc.unmanagedGroupId], Tags: [TAG] });
    await apply(spec);
    expect(await listTaggedGroups(vpc)).toEqual(["unmanaged"]);
    await expectNoChanges(spec);

    await moto.ec2.deleteTags({ Resources: [vpc.unmanagedGroupId], Tags: [TAG] });
    await expectNoChanges(vpc.spec());
    await apply(spec);
    expect(await listTaggedGroups(vpc)).toEqual([NODE]);
  });
});

describe("security groups", () => {
  it("are planned without a write, made, attached to every interface, left alone, and removed", async () => {
    const vpc = await createVpcFixture();
    await vpc.addInterface("10.0.1.21");
    const [spec, before] = [vpc.spec(), await vpc.attached()];
    const planned = await apply(spec, { dryRun: true });
    expect(planned.changes.map(({ target }) => target)).toContain(
      `${NODE}: udp 8472 from ${NODE} (hawser: vxlan, pod traffic)`,
    );
    expect(moto.writes).toEqual([]);

    expect((await apply(spec)).changes).toEqual(planned.changes);
    const privateSources = [NODE, "10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"];
    expect(await vpc.rules(NODE)).toEqual(
      [
        ...[`icmp ${NODE}`, `udp 8472-8472 ${NODE}`, `tcp 10250-10250 ${NODE}`, "tcp 10250-10250 10.244.0.0/16"],
        ...privateSources.flatMap((source) => [`tcp 30000-32767 ${source}`, `udp 30000-32767 ${source}`]),
      ].sort(),
    );
    expect(await vpc.rules(CONTROL_PLANE)).toEqual([
      `tcp 2379-2379 ${CONTROL_PLANE}`,
      `tcp 2380-2380 ${CONTROL_PLANE}`,
      ...["10.0.0.0/16", "10.244.0.0/16", NODE].map((source) => `tcp 6443-6443 ${source}`),
    ]);
    expect((await vpc.group(NODE))?.IpPermissionsEgress).toEqual([]);
    expect(await vpc.attached()).toEqual({
      "10.0.1.10": [CONTROL_PLANE, NODE, "unmanaged"],
      "10.0.1.20": [NODE, "unmanaged"],
      "10.0.1.21": [NODE, "unmanaged"],
    });
    await expectNoChanges(spec);

    await remove(spec);
    expect([await vpc.group(NODE), await vpc.group(CONTROL_PLANE)]).toEqual([undefined, undefined]);
    expect(await vpc.attached()).toEqual(before);
    expect((await vpc.interfaces()).flatMap(({ TagSet = [] }) => TagSet)).toEqual([]);
    expect((await remove(spec)).changes).toEqual([]);
  });

  it("take Cluster API's rules, add before they revoke, and keep unmanaged rules", async () => {
    const vpc = await createVpcFixture();
    const metrics = { description: "<métrics>", protocol: "tcp", fromPort: 9100, toPort: 9100 };
    const firewall = {
      additionalNodeIngressRules: [
        {
          ...metrics,
          cidrBlocks: ["198.51.100.0/24"],
          ipv6CidrBlocks: ["2001:db8::/48"],
          sourceSecurityGroupIds: [vpc.unmanagedGroupId],
        },
        { description: "ipip", protocol: "4", fromPort: -1, toPort: 65535, sourceSecurityGroupRoles: ["controlplane"] },
      ],
      additionalControlPlaneIngressRules: [{ protocol: "tcp", fromPort: 6443, sourceSecurityGroupRoles: ["node"] }],
    };
    await apply(vpc.spec({ firewall }));
    const added = ["198.51.100.0/24", "2001:db8::/48", "unmanaged"].map((source) => `tcp 9100-9100 ${source}`);
    expect(await vpc.rules(NODE)).toEqual(expect.arrayContaining([...added, `4 ${CONTROL_PLANE}`]));
    await expectNoChanges(vpc.spec({ firewall }));

    const IpPermissions = [{ IpProtocol: "tcp", FromPort: 22, ToPort: 22, IpRanges: [{ CidrIp: "203.0.113.0/24" }] }];
    await moto.ec2.authorizeSecurityGroupIngress({ GroupId: (await vpc.group(NODE))?.GroupId, IpPermissions });
    const reworded = { ...metrics, description: "exporter", cidrBlocks: ["198.51.100.0/24"] };
    const next = vpc.spec({
      network: { port: 4789, nodePortRange: "31000-31999" },
      firewall: { additionalNodeIngressRules: [reworded] },
    });
    await apply(next);
    expect(moto.writes).toEqual(["AuthorizeSecurityGroupIngress", "RevokeSecurityGroupIngress"]);
    expect((await vpc.rules(NODE))?.filter((rule) => !/10250|icmp|31000-31999/.test(rule))).toEqual([
      "tcp 22-22 203.0.113.0/24",
      "tcp 9100-9100 198.51.100.0/24",
      `udp 4789-4789 ${NODE}`,
    ]);
    await expectNoChanges(next);
  });

  it("leave an instance only when its node is named, and are not deleted while attached", async () => {
    const vpc = await createVpcFixture();
    await apply(vpc.spec());
    const [shorter, rules] = [vpc.spec({ nodes: vpc.nodes.slice(0, 1) }), await vpc.rules(NODE)];
    expect(await apply(shorter)).toEqual({ changes: [], notes: [expect.stringContaining("once w-1, keeps")] });
    await expect(remove(shorter)).rejects.toThrow(/the file does not list i-\w+, which still/);
    expect(await vpc.rules(NODE)).toEqual(rules);
    await apply(shorter, { remove: ["w-1"] });
    expect(await vpc.attached()).toEqual({
      "10.0.1.10": [CONTROL_PLANE, NODE, "unmanaged"],
      "10.0.1.20": ["unmanaged"],
    });
  });

  it("change only under the lock, unless SSH arrives through them", async () => {
    const vpc = await createVpcFixture();
    await apply(vpc.spec());
    const directory = mkdtempSync(join(tmpdir(), "hawser-ssh-"));
    const path = process.env.PATH;
    onTestFinished(() => {
      vi.stubEnv("PATH", path);
      rmSync(directory, { recursive: true });
    });
    writeFileSync(join(directory, "ssh"), "#!/bin/sh\necho 'Connection timed out' >&2; exit 255\n", { mode: 0o755 });
    vi.stubEnv("PATH", directory);
    await expect(up(vpc.spec({ network: { port: 4789 } }))).rejects.toThrow(/cp-1: /);
    expect(await vpc.rules(NODE)).not.toContain(`udp 4789-4789 ${NODE}`);

    const firewall = { additionalNodeIngressRules: [{ protocol: "tcp", fromPort: 22, cidrBlocks: ["10.9.0.0/16"] }] };
    const withSsh = vpc.spec({ network: { port: 4789 }, firewall });
    await expect(up(withSsh, { approve: () => Promise.reject(new Error("declined")) })).rejects.toThrow("declined");
    expect(await vpc.rules(NODE)).not.toContain("tcp 22-22 10.9.0.0/16");
    await expect(up(withSsh)).rejects.toThrow(/cp-1: /);
    expect(await vpc.rules(NODE)).toEqual(expect.arrayContaining(["tcp 22-22 10.9.0.0/16", `udp 8472-8472 ${NODE}`]));
  });
});

describe("pods without a tunnel", () => {
  it("with Cilium ENI reach every port but etcd's", async () => {
    const vpc = await createVpcFixture("10.0.2.20");
    const spec = vpc.spec({ network: { plugin: "cilium", backend: "eni" } });
    await apply(spec);
    expect(await vpc.rules(WORKER)).toEqual([`-1 ${NODE}`]);
    expect((await vpc.attached())["10.0.1.10"]).not.toContain(WORKER);
    const onControlPlane = [...((await vpc.rules(CONTROL_PLANE)) ?? []), ...((await vpc.rules(NODE)) ?? [])];
    const listRulesAllowing = (port: number) =>
      onControlPlane.filter((rule) => {
        const [, from, to] = /^tcp (\d+)-(\d+)/.exec(rule) ?? [];
        return rule.startsWith("-1") || (Number(from) <= port && port <= Number(to));
      });
    expect([2379, 2380, 8080].flatMap(listRulesAllowing)).toEqual([
      "tcp 2379-2379 10.0.1.10/32",
      "tcp 2380-2380 10.0.1.10/32",
      `tcp 2382-65535 ${NODE}`,
    ]);
    await expectNoChanges(spec);
  });

  const network = { plugin: "flannel", backend: "host-gw" };

  it("with routes get the source check turned off, until down", async () => {
    const vpc = await createVpcFixture();
    const listSourceChecks = async () => (await vpc.interfaces()).map(({ SourceDestCheck }) => SourceDestCheck);
    await apply(vpc.spec({ network }));
    expect(await vpc.rules(WORKER)).toEqual(["-1 10.244.0.0/16", `-1 ${NODE}`]);
    expect(await listSourceChecks()).toEqual([false, false]);
    await remove(vpc.spec({ network }));
    expect(await listSourceChecks()).toEqual([true, true]);
  });

  it("are refused across subnets", async () => {
    await expect(apply((await createVpcFixture("10.0.2.20")).spec({ network }))).rejects.toThrow(
      /subnet-\w+ and subnet-\w+, and the VPC has no routes/,
    );
    expect(moto.writes).toEqual([]);
  });
});

describe("finding the instances", () => {
  it("works out the VPC only when one fits", async () => {
    const [vpc, aws] = [await createVpcFixture(), { region: REGION }];
    await apply(vpc.spec({ aws }));
    expect(await vpc.group(NODE)).toBeDefined();
    await createVpcFixture();
    await expect(apply(vpc.spec({ aws, nodes: vpc.nodes.slice(0, 1) }))).rejects.toThrow(
      /each have instances for most of the nodes/,
    );
  });

  it("still adds rules once an instance is gone, and revokes nothing", async () => {
    const vpc = await createVpcFixture();
    const firewall = (fromPort: number) => ({
      additionalNodeIngressRules: [{ protocol: "tcp", fromPort, cidrBlocks: ["10.9.0.0/16"] }],
    });
    await apply(vpc.spec({ firewall: firewall(9100) }));
    const nodes = [...vpc.nodes, { name: "w-2", address: "10.0.1.99" }];
    const { notes } = await apply(vpc.spec({ nodes, firewall: firewall(9200) }));
    expect(notes.join()).toContain("has no instance at 10.0.1.99, so it gets no security group");
    expect(await vpc.rules(NODE)).toEqual(
      expect.arrayContaining(["tcp 9100-9100 10.9.0.0/16", "tcp 9200-9200 10.9.0.0/16"]),
    );
  });

  it("detaches the groups from a removed node while another has no instance", async () => {
    const vpc = await createVpcFixture();
    await apply(vpc.spec());
    await apply(vpc.spec({ nodes: [vpc.nodes[0], { name: "w-2", address: "10.0.1.99" }] }), { remove: ["w-1"] });
    expect(await vpc.attached()).toEqual({
      "10.0.1.10": [CONTROL_PLANE, NODE, "unmanaged"],
      "10.0.1.20": ["unmanaged"],
    });
  });

  it("refuses a node without one, and an unmanaged group, before any write", async () => {
    const vpc = await createVpcFixture();
    const nodes = [...vpc.nodes, { name: "w-2", address: "10.0.1.99" }];
    await expect(apply(vpc.spec({ nodes }))).rejects.toThrow(`w-2: ${vpc.VpcId} has no instance at 10.0.1.99`);
    await moto.ec2.createSecurityGroup({ VpcId: vpc.VpcId, GroupName: NODE, Description: "by hand" });
    await expect(apply(vpc.spec())).rejects.toThrow(`is named ${NODE}, but Hawser did not make it`);
    expect(moto.writes).toEqual([]);
  });
});

describe("EC2 API behavior", () => {
  it("handles empty pages, throttling and stale reads", async () => {
    const vpc = await createVpcFixture();
    const throttled = new Set<string>();
    const previousResponses = new Map<string, MotoResponse[]>();
    moto.interceptor = async (call, forward) => {
      const action = call.get("Action") ?? "";
      if (/^(Authorize|Modify)/.test(action) && !throttled.has(action)) {
        throttled.add(action);
        return buildErrorResponse("RequestLimitExceeded", 503);
      }
      if (!/^Describe(Security|Network)/.test(action)) return forward();
      if (!call.has("NextToken"))
        return { status: 200, body: `<${action}Response><nextToken>2</nextToken></${action}Response>` };
      call.delete("NextToken");
      // A stale response is an earlier one to the same query, never the response to another filter.
      const query = `${action} ${call.get("Filter.2.Name")}`;
      const responses = [...(previousResponses.get(query) ?? []), await forward()].slice(-3);
      previousResponses.set(query, responses);
      return responses[0] as MotoResponse;
    };
    await apply(vpc.spec());
    expect(moto.writes.filter((action) => action === "CreateSecurityGroup").length).toBeGreaterThan(2);
    moto.interceptor = undefined;
    await expectNoChanges(vpc.spec());
  });

  it.each([
    ["RulesPerSecurityGroupLimitExceeded", /raise the quota/],
    ["UnauthorizedOperation", /IAM policy/],
  ])("stops at %s, and reports the fix", async (code, fix) => {
    const vpc = await createVpcFixture();
    await apply(vpc.spec());
    moto.calls = [];
    moto.interceptor = (call, forward) =>
      call.get("Action")?.startsWith("Authorize") ? buildErrorResponse(code) : forward();
    await expect(apply(vpc.spec({ network: { port: 4789 } }))).rejects.toMatchObject({
      fix: expect.stringMatching(fix),
    });
    expect(moto.writes).toEqual(["AuthorizeSecurityGroupIngress"]);
  });

  it("warns of the rule quota beforehand", async () => {
    const apiCidrs = Array.from({ length: 60 }, (_, index) => `198.51.100.${index}/32`);
    const { notes } = await apply((await createVpcFixture()).spec({ firewall: { apiCidrs } }), { dryRun: true });
    expect(notes).toEqual([`${CONTROL_PLANE} needs 64 rules; unless raised, AWS's quota is 60.`]);
  });
});
