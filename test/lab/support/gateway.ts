import { once } from "node:events";
import { mkdtemp, readFile } from "node:fs/promises";
import { connect } from "node:net";
import { join } from "node:path";
import { execa } from "execa";
import { execInGateway, type Lab } from "../../../src/lab/index.ts";
import { waitFor } from "../../../src/util/wait.ts";

/** A name for the gateway that only the proxy can resolve, so that whatever reaches it has used the proxy. */
export const BEHIND_PROXY = "outside.hawser.test";

/** Servers in a lab's gateway. They and their files go with `labDown`. */
export interface Gateway {
  lab: Lab;
  directory: string;
  /** For `artifacts.caFile`. */
  caFile: string;
  certFile: string;
  keyFile: string;
  tls: { ca: string; cert: string; key: string };
}

/** Makes a private CA, and a certificate for the gateway's address for `BEHIND_PROXY` and for `names`. */
export async function prepareGateway(lab: Lab, names: string[] = []): Promise<Gateway> {
  const directory = await mkdtemp(join(lab.disks, "gateway."));
  const issueCertificate = (name: string, ...extraArguments: string[]) => {
    const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", `${name}.key`];
    return execa(
      "openssl",
      ["req", "-x509", ...key, "-subj", `/CN=lab ${name}`, "-out", `${name}.crt`, ...extraArguments],
      {
        cwd: directory,
      },
    );
  };
  await issueCertificate("ca");
  const dnsNames = [BEHIND_PROXY, ...names].map((name) => `DNS:${name}`);
  const extensions = [`subjectAltName=IP:${lab.gateway.ipv4},${dnsNames}`, "basicConstraints=CA:FALSE"];
  await issueCertificate(
    "server",
    "-CA",
    "ca.crt",
    "-CAkey",
    "ca.key",
    ...extensions.flatMap((extension) => ["-addext", extension]),
  );
  const files = {
    caFile: join(directory, "ca.crt"),
    certFile: join(directory, "server.crt"),
    keyFile: join(directory, "server.key"),
  };
  const read = (path: string) => readFile(path, "utf8");
  const tls = { ca: await read(files.caFile), cert: await read(files.certFile), key: await read(files.keyFile) };
  return { lab, directory: directory, ...files, tls };
}

/** Starts a server and waits until it listens on `port`. */
export async function startGatewayServer(
  { lab }: Gateway,
  port: number,
  command: string[],
  input?: string,
): Promise<void> {
  let exitMessage: string | undefined;
  execInGateway(lab, command, { input: input ?? "", reject: false }).then(({ stdout, stderr }) => {
    exitMessage = `${command.join(" ")} ended: ${stdout}${stderr}`;
  });
  await waitFor(`port ${port}`, { timeoutSeconds: 30, fatal: () => exitMessage !== undefined }, async () => {
    if (exitMessage) throw new Error(exitMessage);
    const socket = connect(port, lab.gateway.ipv4);
    await once(socket, "connect");
    socket.destroy();
  });
}
