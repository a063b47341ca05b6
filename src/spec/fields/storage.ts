import * as z from "zod";
import { field } from "../field.ts";
import { persistentDirectory } from "./persistent-directory.ts";

const localPath = z.strictObject({
  enabled: field(z.boolean().default(false), {
    description: "Installs the StorageClass `local-path`, as the default unless the cluster has another default.",
    example: true,
  }),
  directory: field(persistentDirectory("/var/lib/local-path"), {
    description: "The parent directory of new volumes, on each node. `down` leaves it alone.",
    example: "/srv/volumes",
  }),
});

const settings = z.strictObject({
  localPath: field(localPath.prefault({}), {
    description: "Volumes in a directory of the node on which their first pod runs.",
    example: { enabled: true },
  }),
});

export const storage = field(settings.prefault({}), {
  description: "Provisioners for PersistentVolumeClaims.",
  example: { localPath: { enabled: true } },
});
