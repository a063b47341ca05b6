import * as z from "zod";
import { field } from "../field.ts";
import { matching } from "../types.ts";

export function awsId(typeName: string, prefix: string): z.ZodType<string, string> {
  return matching(typeName, new RegExp(`^${prefix}-[\\da-f]{1,32}$`), `Write it as ${prefix}-0123456789abcdef0.`);
}

const settings = z.strictObject({
  region: field(matching("region", /^[a-z]{2,4}(-[a-z]+)+-\d+$/, "Write it as eu-west-1, without a zone's letter."), {
    description: "The region of the nodes' instances.",
    example: "eu-west-1",
  }),
  vpcId: field(awsId("VPC ID", "vpc").optional(), {
    description: "The VPC of the nodes' instances.",
    example: "vpc-0123456789abcdef0",
    derived: "the one VPC in which every node has an instance",
  }),
});

export const aws = field(settings.optional(), {
  description: "Has Hawser keep security groups for the nodes, which are EC2 instances. Credentials are the AWS CLI's.",
  example: { region: "eu-west-1", vpcId: "vpc-0123456789abcdef0" },
});
