import { execa } from "execa";
import { installPackage } from "../package.ts";

installPackage(async (cwd) => {
  const git = (...args: string[]) => execa("git", ["-c", "user.name=test", "-c", "user.email=", ...args], { cwd });
  await git("init");
  await git("add", "--all");
  await git("commit", "--no-gpg-sign", "--message", "The working tree");
  return `git+file://${cwd}`;
});
