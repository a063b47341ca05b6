import { PATHS } from "../../protocol/paths.ts";
import { toUnit } from "../../util/formats.ts";
import type { Component } from "../types.ts";

const NAME = "hawser-snapshot";
const TIMER = `${NAME}.timer`;

export const snapshots: Component = {
  host({ spec }, node) {
    const { everyHours } = spec.backup;
    if (!node.controlPlane || everyHours === 0) return {};
    const service = toUnit({
      Unit: { Description: "Save a snapshot of the Kubernetes cluster" },
      Service: { Type: "oneshot", ExecStart: `${PATHS.node} ${PATHS.agent} snapshot`, Nice: "10" },
    });
    const timer = toUnit({
      Unit: { Description: "Snapshots of the Kubernetes cluster" },
      Timer: { OnCalendar: everyHours === 24 ? "00:00" : `0/${everyHours}:00`, RandomizedDelaySec: "10min" },
      Install: { WantedBy: "timers.target" },
    });
    return {
      files: [
        { path: `${PATHS.units}/${NAME}.service`, content: service, early: true },
        { path: `${PATHS.units}/${TIMER}`, content: timer, early: true, restarts: [TIMER] },
      ],
      units: [TIMER],
    };
  },
};
