import type { TestCluster } from "./cluster.ts";

/** Of these TCP ports, those from which `from` gets any response, even a TCP reset. A firewall drops the rest. */
export async function listReachablePorts(cluster: TestCluster, from: string, to: string, ports: number[]) {
  const buildConnectCommand = (port: number) =>
    `(timeout 1 bash -c ': </dev/tcp/${cluster.address(to)}/${port}' 2>&1; echo "${port} $?") | tr '\\n' ' ' | xargs -0 echo &`;
  const lines = (await cluster.sh(from, `set +e\n${ports.map(buildConnectCommand).join("\n")}\nwait`)).split("\n");
  return ports.filter((port) =>
    lines.some((line) => line.includes(`${port} 0`) || line.includes(`${port}: Connection refused`)),
  );
}
