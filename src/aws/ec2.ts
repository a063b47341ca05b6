/** The EC2 calls that Hawser makes. The SDK is slow to load, so import this file only when `aws` is set. */
import {
  EC2,
  type IpPermission,
  type NetworkInterface,
  paginateDescribeNetworkInterfaces,
  paginateDescribeSecurityGroups,
  type Tag,
} from "@aws-sdk/client-ec2";
import { getFamily, getNetworkCidr, isCidr } from "../util/address.ts";
import { getErrorMessage, HawserError } from "../util/errors.ts";
import { type GroupRule, toEc2Form } from "./security-groups.ts";

export type Tags = Record<string, string>;

export interface LiveGroup {
  id: string;
  name: string;
  tags: Tags;
  rules: GroupRule[];
  /** The outbound rules that EC2 adds to every new group. */
  openEgress: GroupRule[];
}

export interface LiveInterface {
  id: string;
  vpcId: string;
  subnetId: string;
  instanceId?: string;
  primary: boolean;
  /** Its main private address of each family. */
  addresses: string[];
  /** Every address and DNS name of the interface. */
  aliases: string[];
  groupIds: string[];
  hasSourceCheck: boolean;
  tags: Tags;
}

const PAGE = { pageSize: 1000 };

const FIXES: Record<string, string> = {
  CredentialsProviderError:
    "Log in as for the AWS CLI: set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
  AuthFailure: "Check the credentials, and this machine's clock.",
  UnauthorizedOperation: "Grant the IAM policy in docs/aws.md.",
  RequestLimitExceeded: "EC2 kept throttling this account. Run again later.",
  RulesPerSecurityGroupLimitExceeded:
    "Name fewer sources, or raise the quota of inbound rules per security group. Old rules count until the new ones are added.",
  SecurityGroupsPerInterfaceLimitExceeded: "Detach a group, or raise the quota of security groups per interface.",
  DependencyViolation:
    "An interface still has the group, or another group's rule names it. Remove that, then run again.",
};

export class Ec2Error extends HawserError {
  readonly awsCode: string;

  constructor(action: string, cause: unknown) {
    const code = cause instanceof Error ? cause.name : "Error";
    super(`AWS: could not ${action}: ${getErrorMessage(cause)} (${code})`, {
      fix: FIXES[code],
      code: "aws-api",
      cause,
    });
    this.awsCode = code;
  }
}

export class Ec2 {
  private readonly client: EC2;
  private readonly options: { abortSignal?: AbortSignal };

  constructor(region: string, abortSignal?: AbortSignal) {
    // The SDK backs off from throttling, with jitter.
    const requestHandler = { connectionTimeout: 10_000, requestTimeout: 60_000, throwOnRequestTimeout: true };
    this.client = new EC2({ region, maxAttempts: 8, requestHandler });
    this.options = { abortSignal };
  }

  close(): void {
    this.client.destroy();
  }

  /** Interfaces that AWS services manage cannot be modified, and are omitted. */
  listInterfaces(vpcId?: string): Promise<LiveInterface[]> {
    return this.callApi("list network interfaces", async () => {
      const input = { Filters: vpcId ? [{ Name: "vpc-id", Values: [vpcId] }] : undefined };
      const found: NetworkInterface[] = [];
      for await (const page of paginateDescribeNetworkInterfaces({ client: this.client, ...PAGE }, input, this.options))
        found.push(...(page.NetworkInterfaces ?? []));
      return found.filter(({ RequesterManaged }) => !RequesterManaged).map(toLiveInterface);
    });
  }

  listGroups(vpcId: string, filter: "group-name" | "tag-key", values: string[]): Promise<LiveGroup[]> {
    return this.callApi("list security groups", async () => {
      const Filters = [
        { Name: "vpc-id", Values: [vpcId] },
        { Name: filter, Values: values },
      ];
      const found: LiveGroup[] = [];
      for await (const page of paginateDescribeSecurityGroups(
        { client: this.client, ...PAGE },
        { Filters },
        this.options,
      )) {
        for (const { GroupId = "", GroupName = "", Tags, IpPermissions, IpPermissionsEgress } of page.SecurityGroups ??
          []) {
          const openEgress = toGroupRules(IpPermissionsEgress).filter(
            ({ protocol, source, description }) => protocol === "-1" && source.endsWith("/0") && !description,
          );
          found.push({
            id: GroupId,
            name: GroupName,
            tags: toTags(Tags),
            rules: toGroupRules(IpPermissions),
            openEgress,
          });
        }
      }
      return found;
    });
  }

  getVpcRanges(vpcId: string): Promise<string[]> {
    return this.callApi(`read ${vpcId}`, async () => {
      const [vpc] = (await this.client.describeVpcs({ VpcIds: [vpcId] }, this.options)).Vpcs ?? [];
      const blocks = [
        ...(vpc?.CidrBlockAssociationSet ?? []).map((set) => [set.CidrBlock, set.CidrBlockState?.State]),
        ...(vpc?.Ipv6CidrBlockAssociationSet ?? []).map((set) => [set.Ipv6CidrBlock, set.Ipv6CidrBlockState?.State]),
      ];
      return blocks.flatMap(([range, state]) => (range && state === "associated" ? [getNetworkCidr(range)] : []));
    });
  }

  createGroup(VpcId: string, GroupName: string, Description: string, tags: Tags): Promise<unknown> {
    const TagSpecifications = [{ ResourceType: "security-group" as const, Tags: toTagList(tags) }];
    return this.callApi(`create ${GroupName}`, () =>
      this.client.createSecurityGroup({ VpcId, GroupName, Description, TagSpecifications }, this.options),
    );
  }

  deleteGroup({ id, name }: LiveGroup): Promise<unknown> {
    return this.callApi(`delete ${name}`, () => this.client.deleteSecurityGroup({ GroupId: id }, this.options));
  }

  changeRules(verb: "add" | "revoke" | "revoke-egress", group: LiveGroup, rules: GroupRule[]): Promise<unknown> {
    const IpPermissions = rules.map(toPermission);
    const input = { GroupId: group.id, IpPermissions };
    const calls = {
      add: () => this.client.authorizeSecurityGroupIngress(input, this.options),
      revoke: () => this.client.revokeSecurityGroupIngress(input, this.options),
      "revoke-egress": () => this.client.revokeSecurityGroupEgress(input, this.options),
    };
    return this.callApi<unknown>(
      `change ${rules.length} rules of ${group.name}, which has ${group.rules.length}`,
      calls[verb],
    );
  }

  setGroups({ id }: LiveInterface, Groups: string[]): Promise<unknown> {
    return this.callApi(`set the groups of ${id}`, () =>
      this.client.modifyNetworkInterfaceAttribute({ NetworkInterfaceId: id, Groups }, this.options),
    );
  }

  setSourceCheck({ id }: LiveInterface, Value: boolean): Promise<unknown> {
    return this.callApi(`set the source/destination check of ${id}`, () =>
      this.client.modifyNetworkInterfaceAttribute({ NetworkInterfaceId: id, SourceDestCheck: { Value } }, this.options),
    );
  }

  tag({ id }: { id: string }, tags: Tags): Promise<unknown> {
    return this.callApi(`tag ${id}`, () =>
      this.client.createTags({ Resources: [id], Tags: toTagList(tags) }, this.options),
    );
  }

  untag({ id }: { id: string }, keys: string[]): Promise<unknown> {
    const Tags = keys.map((Key) => ({ Key }));
    return this.callApi(`untag ${id}`, () => this.client.deleteTags({ Resources: [id], Tags }, this.options));
  }

  private callApi<T>(action: string, call: () => Promise<T>): Promise<T> {
    return call().catch((cause: unknown) => {
      this.options.abortSignal?.throwIfAborted();
      throw new Ec2Error(action, cause);
    });
  }
}

const toTags = (list: Tag[] = []): Tags => Object.fromEntries(list.map(({ Key, Value = "" }) => [Key, Value]));
const toTagList = (tags: Tags): Tag[] => Object.entries(tags).map(([Key, Value]) => ({ Key, Value }));
const filterDefined = (values: (string | undefined)[]): string[] => values.flatMap((value) => value || []);

function toLiveInterface(raw: NetworkInterface): LiveInterface {
  const ipv6 = filterDefined((raw.Ipv6Addresses ?? []).map(({ Ipv6Address }) => Ipv6Address));
  const names = [raw, ...(raw.PrivateIpAddresses ?? [])].flatMap(
    ({ PrivateIpAddress, PrivateDnsName, Association }) => [
      ...[PrivateIpAddress, PrivateDnsName],
      ...[Association?.PublicIp, Association?.PublicDnsName],
    ],
  );
  return {
    id: raw.NetworkInterfaceId ?? "",
    vpcId: raw.VpcId ?? "",
    subnetId: raw.SubnetId ?? "",
    instanceId: raw.Attachment?.InstanceId,
    primary: raw.Attachment?.DeviceIndex === 0,
    addresses: filterDefined([raw.PrivateIpAddress, raw.Ipv6Address ?? ipv6[0]]),
    aliases: [...new Set([...filterDefined(names), ...ipv6])],
    groupIds: filterDefined((raw.Groups ?? []).map(({ GroupId }) => GroupId)),
    hasSourceCheck: raw.SourceDestCheck ?? true,
    tags: toTags(raw.TagSet),
  };
}

/** One rule per source, like the desired rules. Prefix lists are always unmanaged. */
function toGroupRules(permissions: IpPermission[] = []): GroupRule[] {
  return permissions.flatMap(
    ({ IpProtocol = "", FromPort, ToPort, IpRanges = [], Ipv6Ranges = [], UserIdGroupPairs = [] }) =>
      [
        ...IpRanges.map(({ CidrIp, Description }) => [CidrIp, Description]),
        ...Ipv6Ranges.map(({ CidrIpv6, Description }) => [CidrIpv6, Description]),
        ...UserIdGroupPairs.map(({ GroupId, Description }) => [GroupId, Description]),
      ].map(([source = "", description = ""]) => ({
        ...toEc2Form(IpProtocol, FromPort, ToPort),
        source: isCidr(source) ? getNetworkCidr(source) : source,
        description,
      })),
  );
}

function toPermission({ protocol, fromPort = -1, toPort = -1, source, description }: GroupRule): IpPermission {
  const Description = description || undefined;
  const traffic = { IpProtocol: protocol, ...(protocol !== "-1" && { FromPort: fromPort, ToPort: toPort }) };
  if (!isCidr(source)) return { ...traffic, UserIdGroupPairs: [{ GroupId: source, Description }] };
  return getFamily(source) === 4
    ? { ...traffic, IpRanges: [{ CidrIp: source, Description }] }
    : { ...traffic, Ipv6Ranges: [{ CidrIpv6: source, Description }] };
}
