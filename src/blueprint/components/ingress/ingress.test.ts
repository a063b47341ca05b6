import { expect, test } from "vitest";
import { render } from "../../../operations/render.ts";
import { buildClusterInput, CONTROL_PLANE, listProblems } from "../../../spec/testing.ts";
import { parseSpec } from "../../validate.ts";

const nodes = [
  { ...CONTROL_PLANE, roles: "control-plane" },
  { name: "w-1", address: "198.51.100.21" },
];

function renderController(ingress) {
  const { objects, flows, hosts } = render(parseSpec(buildClusterInput({ nodes, ingress })));
  const findSpec = (kind) =>
    Object(objects.find((object) => object.kind === kind && object.metadata.name === "traefik")).spec;
  const pod = findSpec("DaemonSet")?.template.spec;
  return {
    pod,
    container: pod?.containers[0],
    service: findSpec("Service"),
    allowedPorts: flows
      .filter(({ name }) => /^ingress-https?$/.test(name))
      .map(({ fromPort, to }) => `${fromPort} ${to}`),
    imageHosts: Object.keys(hosts).filter((name) => hosts[name]?.images.some((image) => image.includes("traefik"))),
  };
}

test.each([
  ["hostPort", undefined, [81, 444, undefined], ["81 workers", "444 workers"]],
  ["hostNetwork", true, [81, 444, undefined], ["81 workers", "444 workers"]],
  ["overlay", undefined, [undefined, undefined, undefined], []],
])("the ports apply in mode %s", (mode, hostNetwork, hostPorts, allowedPorts) => {
  const controller = renderController({ mode, httpPort: 81, httpsPort: 444 });
  expect(controller.pod.hostNetwork).toBe(hostNetwork);
  expect(controller.container.ports.map(({ hostPort }) => hostPort)).toEqual(hostPorts);
  expect(controller.service.ports.map(({ port }) => port)).toEqual([81, 444]);
  expect(controller.allowedPorts).toEqual(allowedPorts);
});

test("the controller runs as root only for a privileged port on the host's network", () => {
  const getRunAsUser = (ingress) => renderController(ingress).container.securityContext.runAsUser;
  const modes = [{}, { mode: "hostNetwork" }, { mode: "hostNetwork", httpPort: 8080, httpsPort: 8443 }];
  expect(modes.map(getRunAsUser)).toEqual([65532, 0, 65532]);
});

test("the image and the flows apply only to nodes that can run the controller", () => {
  expect(renderController({}).imageHosts).toEqual(["w-1"]);
  expect(renderController({ nodeSelector: { edge: "true" } })).toMatchObject({
    pod: { nodeSelector: { edge: "true", "kubernetes.io/os": "linux" } },
    imageHosts: ["cp-1", "w-1"],
    allowedPorts: ["80 nodes", "443 nodes"],
  });
  expect(renderController({ controller: "none" })).toEqual({ allowedPorts: [], imageHosts: [] });
});

test("an extra argument overrides the default case-insensitively, and is escaped against variable expansion", () => {
  const { args } = renderController({
    extraArgs: { "global.checkNewVersion": true, "log.filePath": "/tmp/$(HOME)" },
  }).container;
  expect(args.filter((arg) => /checknewversion|filepath/i.test(arg))).toEqual([
    "--global.checknewversion=true",
    "--log.filepath=/tmp/$$(HOME)",
  ]);
});

test.each([
  [{ httpPort: 8443, httpsPort: 8443 }, "ingress.httpsPort: TCP 8443 is needed for HTTP ingress"],
  [{ httpPort: 443, mode: "overlay" }, "TCP 443 is needed for HTTP ingress"],
  [{ httpsPort: 6443, mode: "hostNetwork" }, "ingress.httpsPort: TCP 6443 is needed for the API port"],
  [{ httpPort: 22 }, "ingress.httpPort: TCP 22 is needed for SSH"],
  [{ httpPort: 30080 }, "30000-32767 includes TCP 30080 (HTTP ingress)"],
  [{ extraArgs: { "entryPoints.web.address": ":81" } }, "Use ingress.httpPort."],
])("%j is rejected", (ingress, problem) => {
  expect(listProblems(buildClusterInput({ ingress }))).toEqual([expect.stringContaining(problem)]);
});
