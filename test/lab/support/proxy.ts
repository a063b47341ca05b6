import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { writeFiles } from "../../../src/lab/files.ts";
import { BEHIND_PROXY, type Gateway, startGatewayServer } from "./gateway.ts";

const PORT = 3128;

export interface ProxyServer {
  /** The value of `artifacts.proxy`. */
  setting: { url: string; username: string; password: { file: string } };
  /** The target of each tunnel so far. */
  tunnels(): Promise<string[]>;
}

/** Starts Debian's tinyproxy, with a password. It alone resolves `BEHIND_PROXY`. */
export async function startProxy(gateway: Gateway): Promise<ProxyServer> {
  const { ipv4 } = gateway.lab.gateway;
  const resolvePath = (name: string): string => join(gateway.directory, `proxy.${name}`);
  await writeFiles(gateway.directory, {
    "proxy.conf": `Port ${PORT}\nListen ${ipv4}\nTimeout 600\nLogLevel Connect\nLogFile "${resolvePath("log")}"\nBasicAuth lab proxy-secret\n`,
    "proxy.hosts": `${ipv4} ${BEHIND_PROXY}\n`,
    "proxy.password": "proxy-secret\n",
  });
  const script = 'mount --bind "$1" /etc/hosts && exec tinyproxy -d -c "$2"';
  await startGatewayServer(gateway, PORT, [
    "unshare",
    "--mount",
    "sh",
    "-c",
    script,
    "proxy",
    resolvePath("hosts"),
    resolvePath("conf"),
  ]);
  return {
    setting: { url: `http://${ipv4}:${PORT}`, username: "lab", password: { file: resolvePath("password") } },
    tunnels: async () =>
      [...(await readFile(resolvePath("log"), "utf8")).matchAll(/\): CONNECT (\S+)/g)].map(([, to]) => to ?? ""),
  };
}
