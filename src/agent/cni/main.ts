/** The entry point of the CNI plugin's bundle, which starts for every pod. */
import { runCniStep } from "./plugin.ts";

void runCniStep();
