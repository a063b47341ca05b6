import { HawserError } from "../util/errors.ts";
import type { Arch } from "./types.ts";

export const ARCHITECTURES: Record<string, Arch> = { x86_64: "amd64", aarch64: "arm64" };

export function toArch(machine: string): Arch {
  const arch = ARCHITECTURES[machine];
  if (!arch)
    throw new HawserError(`the architecture ${machine} is not supported`, {
      fix: "Hawser installs on amd64 and arm64.",
    });
  return arch;
}
