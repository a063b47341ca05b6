import { posix } from "node:path";
import * as z from "zod";
import { field, parsed } from "../field.ts";
import { quoteValue, rejectValue } from "../problem.ts";
import { parseFileMode } from "../syntax.ts";
import { localPath, matching } from "../types.ts";

function parseHostPath(text: string): string {
  if (text.startsWith("/") && !text.endsWith("/") && !/\p{Cc}/u.test(text) && !text.split("/").includes(".."))
    return posix.normalize(text);
  return rejectValue(
    `${quoteValue(text)} is not the absolute path of a file`,
    "Write it in full and without `..`, as /etc/example.conf.",
  );
}

/** Returns the form that the kernel reads back, with single spaces between the numbers of a vector. */
function parseSysctlValue(text: string): string {
  if (/^[ -~\t]+$/.test(text) && !/^(true|false)$/i.test(text)) return text.replace(/\s+/g, " ");
  return rejectValue(
    `${quoteValue(text)} is not a sysctl value`,
    "Write it on one line, as `sysctl -n` prints it. A boolean is 1 or 0.",
  );
}

const file = z.strictObject({
  path: field(parsed("absolute path", parseHostPath), {
    description: "Where the file goes on the host. A file that is already there is restored when this one is removed.",
    example: "/etc/example.conf",
  }),
  source: field(localPath(), {
    description: "A UTF-8 text file on this machine, of up to 1 MiB.",
    example: "files/example.conf",
  }),
  mode: field(parsed("file mode", parseFileMode).optional(), {
    description:
      "Its mode; root owns it. By default 0644, or 0600 if it holds a private key. Unless every user may read it, its content is treated as a secret.",
    example: "0600",
  }),
  restarts: field(z.array(z.enum(["containerd", "kubelet", "control-plane"])).prefault([]), {
    description: "What reads the file, and must restart when it changes.",
    example: ["containerd"],
  }),
});

export type HostFileSpec = z.output<typeof file>;

const files = z.array(file).max(200);
const sysctls = z.record(
  matching(
    "sysctl key",
    /^[a-z][a-z\d_]*(\.[\w-]+(\/[\w-]+)*)+$/,
    "Separate its parts with dots, as net.core.somaxconn. A dot in an interface's name is written as a slash.",
  ),
  parsed("text", parseSysctlValue),
);
const modules = z.array(matching("module name", /^\w[\w-]*$/, "Write the name alone, as `lsmod` prints it."));

const FILES_EXAMPLE = [{ path: "/etc/example.conf", source: "files/example.conf" }];

const settings = z.strictObject({
  files: field(files.prefault([]), { description: "Files to put on each host.", example: FILES_EXAMPLE }),
  sysctls: field(sysctls.prefault({}), {
    description: "Kernel parameters, set now and at each boot. A removed one returns to its earlier value.",
    example: { "fs.inotify.max_user_instances": "8192" },
  }),
  modules: field(modules.prefault([]), {
    description: "Kernel modules, loaded now and at each boot. A removed one stays loaded until the next boot.",
    example: ["iscsi_tcp"],
  }),
});

export type HostSettings = z.output<typeof settings>;

export const hosts = field(settings.prefault({}), {
  description: "Files and kernel settings for every Linux node. A node's own are merged in.",
  example: { modules: ["iscsi_tcp"] },
});

export const nodeHostSettings = {
  files: field(files.optional(), {
    description: "Added to `hosts.files`. One with the same `path` replaces that entry.",
    example: FILES_EXAMPLE,
  }),
  sysctls: field(sysctls.optional(), {
    description: "Merged into `hosts.sysctls`.",
    example: { "vm.max_map_count": "262144" },
  }),
  modules: field(modules.optional(), { description: "Added to `hosts.modules`.", example: ["nvme_tcp"] }),
};
