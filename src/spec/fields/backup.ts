import * as z from "zod";
import { field } from "../field.ts";
import { persistentDirectory } from "./persistent-directory.ts";

const settings = z.strictObject({
  everyHours: field(z.int().min(0).max(24).default(6), {
    description: "How often each control plane saves a snapshot, counted from midnight. 0 turns that off.",
    example: 1,
  }),
  keep: field(z.int().min(1).max(10_000).default(8), {
    description: "How many snapshots of each kind a control plane keeps. Those that `down` saves are never removed.",
    example: 48,
  }),
  folder: field(persistentDirectory("/var/backups/hawser"), {
    description: "Where control planes keep their snapshots. `down` leaves it alone.",
    example: "/srv/backups/prod",
  }),
});

export const backup = field(settings.prefault({}), {
  description: "Snapshots on the control planes. Each is a whole backup, which `hawser restore` takes.",
  example: { everyHours: 1, keep: 48 },
});
