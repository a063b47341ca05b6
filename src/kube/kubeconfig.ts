import { type SpawnOptions, spawn } from "node:child_process";
import type { RequestOptions } from "node:https";
import type { KubeConfig } from "@kubernetes/client-node";
import { getErrorMessage, HawserError, UsageError } from "../util/errors.ts";
import { Kube } from "./client.ts";
import { createHttpsTransport, type Endpoint } from "./https.ts";

/** A client for the current context of any kubeconfig: certificates, tokens or an exec plugin. */
export async function loadKubeClient(path: string, signal?: AbortSignal): Promise<Kube> {
  const endpoint = await loadEndpoint(path, signal);
  const transport = createHttpsTransport(endpoint, signal);
  return new Kube((request) =>
    transport(request).catch((cause: unknown) => {
      signal?.throwIfAborted();
      if (cause instanceof HawserError) throw cause;
      throw new HawserError(`The API server ${endpoint.server} cannot be reached: ${getErrorMessage(cause)}`, {
        fix: `Check that the cluster is up, and that ${path} is its kubeconfig.`,
        cause,
      });
    }),
  );
}

/** `signal` terminates a credential plugin, which may wait for a login indefinitely. */
export async function loadEndpoint(path: string, signal?: AbortSignal): Promise<Endpoint> {
  const config = await loadKubeconfig(path);
  // The library has no public option for a signal or a timeout.
  Reflect.get(config, "execAuth").execFn = (command: string, args: string[], options: SpawnOptions) =>
    spawn(command, args, { ...options, signal });
  const cluster = config.getCurrentCluster();
  if (!cluster) {
    throw new UsageError(`${path} has no current context that names a cluster.`, {
      fix: `Choose one: kubectl --kubeconfig ${path} config use-context NAME`,
    });
  }
  if (!cluster.server.startsWith("https://")) {
    throw new UsageError(`${path}: the server ${cluster.server} is not an https:// address.`, {
      fix: "Use a kubeconfig that names the API server itself.",
    });
  }
  return {
    server: cluster.server,
    async options() {
      const options: RequestOptions = {};
      await config.applyToHTTPSOptions(options).catch((cause: unknown) => {
        throw new HawserError(`${path}: cannot load the credentials: ${getErrorMessage(cause)}`, {
          fix: `Log in again, until this works: kubectl --kubeconfig ${path} version`,
          cause,
        });
      });
      // The library makes an agent for each call, which only a proxy needs. Without it, connections are reused.
      const { agent, ...directOptions } = options;
      return cluster.proxyUrl ? { ...directOptions, agent } : directOptions;
    },
  };
}

async function loadKubeconfig(path: string): Promise<KubeConfig> {
  const config = new (await import("@kubernetes/client-node")).KubeConfig();
  try {
    config.loadFromFile(path);
  } catch (cause) {
    // The later lines of a YAML error quote the file, which contains keys.
    throw new UsageError(`The kubeconfig ${path} cannot be read: ${getErrorMessage(cause).split("\n")[0]}`, {
      fix: "Specify the path of a file that kubectl accepts.",
    });
  }
  return config;
}
