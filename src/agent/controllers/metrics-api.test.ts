import { expect, test } from "vitest";
import { createRegistrationPolicy } from "./metrics-api.ts";

/** Each observation is the time in seconds, the APIService's state, whether an endpoint is ready, and the action. */
test.each([
  [
    "a short outage changes nothing",
    "0 unavailable down -, 15 available up -, 30 unavailable down -, 45 available up -",
  ],
  [
    "a long outage deletes it until the pod is ready",
    "0 unavailable down -, 20 unavailable down delete, 21 absent down -, 500 absent down -, 501 absent up create",
  ],
  [
    "a pod that is soon ready is registered at once",
    "0 unavailable down -, 20 unavailable down delete, 21 absent down -, 25 absent up create",
  ],
  [
    "an unreachable pod is registered again after a delay",
    "0 unavailable up -, 20 unavailable up delete, 21 absent up -, 140 absent up -, 141 absent up create",
  ],
  ["a restarted agent restores it", "0 absent up create"],
  ["another installer's is never changed", "0 foreign down -, 500 foreign up -"],
])("%s", (_, observations) => {
  const selectAction = createRegistrationPolicy();
  for (const observation of observations.split(", ")) {
    const [seconds, state, endpoint, expectedAction] = observation.split(" ");
    expect(selectAction(state, endpoint === "up", seconds * 1000) ?? "-", observation).toBe(expectedAction);
  }
});
