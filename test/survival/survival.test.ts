/** `SEED=7 ROUNDS=20 CONTROL_PLANES=1 npm run test:survival` */
import { testLifecycleUnderFaults } from "../lab/suites/lifecycle.ts";

const { SEED = 1, ROUNDS = 100, CONTROL_PLANES } = process.env;

await testLifecycleUnderFaults({
  seed: Number(SEED),
  rounds: Number(ROUNDS),
  controlPlanes: CONTROL_PLANES === "1" ? 1 : 3,
});
