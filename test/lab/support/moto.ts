import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { EC2 } from "@aws-sdk/client-ec2";
import { afterAll, beforeAll, beforeEach, vi } from "vitest";
import { withCache } from "../../../src/lab/cache.ts";
import { installCondaPackages } from "../../../src/lab/packages/sources.ts";
import { stopProcess } from "./api-server.ts";

export const REGION = "eu-west-1";
const SPECS = ["moto", "flask", "flask-cors"];

export interface MotoResponse {
  status: number;
  body: string;
}

/** Intercepts calls from the SDK to moto, to simulate EC2 behavior that moto lacks. */
export type Interceptor = (
  call: URLSearchParams,
  forward: () => Promise<MotoResponse>,
) => Promise<MotoResponse> | MotoResponse;

export class Moto {
  /** Calls moto directly, for setup and assertions. */
  ec2!: EC2;
  /** The actions that the code under test has called. */
  calls: string[] = [];
  interceptor?: Interceptor;

  get writes() {
    return this.calls.filter((action) => !action.startsWith("Describe"));
  }
}

export function buildErrorResponse(code: string, status = 400): MotoResponse {
  return {
    status,
    body: `<Response><Errors><Error><Code>${code}</Code><Message>No.</Message></Error></Errors></Response>`,
  };
}

/** EC2 on loopback. The SDK's environment leads there, with dummy keys, and nowhere else. */
export function useMoto(): Moto {
  const moto = new Moto();
  let stop = async () => {};
  beforeAll(async () => {
    const directory = await withCache(
      "moto",
      SPECS,
      async (partial) => void (await installCondaPackages(join(partial, "conda"), SPECS)),
    );
    const command = [
      "--pdeathsig=KILL",
      join(directory, "conda/bin/python"),
      "-m",
      "moto.server",
      "-H",
      "127.0.0.1",
      "-p",
      "0",
    ];
    const env = { PATH: process.env.PATH, MOTO_EC2_LOAD_DEFAULT_AMIS: "false", AWS_EC2_METADATA_DISABLED: "true" };
    const child = spawn("setpriv", command, { env, stdio: ["ignore", "ignore", "pipe"] });
    const endpoint = await new Promise<string>((resolve, reject) => {
      let stderr = "";
      child.on("exit", () => reject(new Error(`moto ended:\n${stderr}`)));
      child.stderr.on("data", (chunk) => {
        stderr = (stderr + chunk).slice(-4000);
        const url = /Running on (http:\/\/127\.0\.0\.1:\d+)/.exec(stderr)?.[1];
        if (url) resolve(url);
      });
    });
    const proxy = await startProxy(moto, endpoint);
    for (const name of Object.keys(process.env)) if (name.startsWith("AWS_")) vi.stubEnv(name, undefined);
    const settings = {
      AWS_ENDPOINT_URL: `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`,
      AWS_ACCESS_KEY_ID: "dummy",
      AWS_SECRET_ACCESS_KEY: "dummy",
      AWS_EC2_METADATA_DISABLED: "true",
      AWS_CONFIG_FILE: "/dev/null",
      AWS_SHARED_CREDENTIALS_FILE: "/dev/null",
    };
    for (const [name, value] of Object.entries(settings)) vi.stubEnv(name, value);
    moto.ec2 = new EC2({ region: REGION, endpoint });
    stop = async () => {
      proxy.close().closeAllConnections();
      await stopProcess(child);
    };
  });
  beforeEach(() => {
    moto.calls = [];
    moto.interceptor = undefined;
  });
  afterAll(() => stop());
  return moto;
}

async function startProxy(moto: Moto, endpoint: string): Promise<Server> {
  const server = createServer(async (request, response) => {
    const call = new URLSearchParams(await text(request));
    moto.calls.push(call.get("Action") ?? "");
    const forward = async (): Promise<MotoResponse> => {
      const headers = { authorization: request.headers.authorization ?? "" };
      const upstreamResponse = await fetch(endpoint, { method: "POST", headers, body: call });
      return { status: upstreamResponse.status, body: await upstreamResponse.text() };
    };
    const { status, body } = await (moto.interceptor ? moto.interceptor(call, forward) : forward());
    response.writeHead(status, { "content-type": "text/xml" }).end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server;
}
