// Wraps ssh, first on PATH. Logs the arguments at each start, and at each request that follows a response.
import { spawn } from "node:child_process";
import { appendFileSync } from "node:fs";

const args = process.argv.slice(2);
const PATH = process.env.PATH.replace(/^[^:]*:/, "");
const ssh = spawn("ssh", args, { env: { ...process.env, PATH }, stdio: ["pipe", "pipe", "inherit"] });
const logRoundTrip = () => appendFileSync(process.env.SSH_ROUND_TRIPS, `${JSON.stringify(args)}\n`);

let hasResponse = false;
logRoundTrip();
ssh.stdout.on("data", () => {
  hasResponse = true;
});
process.stdin.on("data", () => {
  if (hasResponse) logRoundTrip();
  hasResponse = false;
});
ssh.stdin.on("error", () => {});
process.stdin.pipe(ssh.stdin);
ssh.stdout.pipe(process.stdout);
process.on("SIGTERM", () => ssh.kill());
ssh.on("close", (code) => {
  process.exitCode = code ?? 255;
  process.stdin.destroy();
});
