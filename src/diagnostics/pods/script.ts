import { getFamily, joinHostPort, toCanonicalAddress } from "../../util/address.ts";
import { type Outcome, type Probe, TIMED_OUT } from "../types.ts";
import { POD_PORTS } from "./workload.ts";

/**
 * Runs in a client pod, in BusyBox's shell. Its text never varies: the timeouts and the probes are its arguments.
 * All probes run concurrently, each retried until it passes or times out, and each prints one line.
 */
const SCRIPT = `
read_clock() { read -r now _ </proc/uptime; now=\${now%.*}\${now#*.}; }
get() { wget -S -Y off -T $attempt_timeout -O /dev/null \${2:+--header "Host: $2"} "http://$1"; }
is_denied() { ! get "$1"; }
resolve() {
  case $3 in *.) name=$3 ;; *) name=$3.$domain ;; esac
  response=$(timeout $attempt_timeout nslookup -type=$1 "$name" $2); code=$?
  case $response in *Name:*) echo "\${response#*Name:}" ;; *) echo "\${response#*Address:}" | grep '^[*;]' ;; esac
  case $response in *NXDOMAIN* | *REFUSED*) return 0 ;; *) return $code ;; esac
}
resolve4() { resolve a "$@"; }
resolve6() { resolve aaaa "$@"; }
retry() {
  until read_clock; start=$now; output=$("$@" 2>&1); do
    read_clock; [ "$now" -lt "$deadline" ] || return 1
    [ $((now - start)) -ge 100 ] || sleep 0.2
  done
}
run_probe() {
  status=failed
  if [ "$2" = deny ]; then
    if ! retry get "$4"; then status=skipped; elif retry is_denied "$3"; then status=passed; fi
  elif retry "$2" "$3" "$4"; then status=passed
  fi
  case $status$2 in failed* | passedresolve*) ;; *) output= ;; esac
  echo "$1" $status $output
}
domain=$(awk '$1 == "search" { for (i = 2; i <= NF; i++) if ($i ~ /^svc\\./) { print $i; exit } }' /etc/resolv.conf)
set -f; read_clock; deadline=$((now + $1)); attempt_timeout=$2; shift 2
while [ $# -gt 0 ]; do run_probe "$1" "$2" "$3" "$4" & shift 4; done
wait`;

/** An empty argument does not survive every proxy on the way to a pod. */
const NONE = "-";
const UNPACK = `for word; do shift; [ "$word" = ${NONE} ] && word=; set -- "$@" "$word"; done`;
const ATTEMPTS_PER_TIMEOUT = 3;

const isLookup = ({ kind }: Probe): boolean => kind.startsWith("dns");

const getAttemptTimeoutSeconds = (timeoutSeconds: number): number => Math.ceil(timeoutSeconds / ATTEMPTS_PER_TIMEOUT);

export function buildProbeCommand(probes: Probe[], timeoutSeconds: number): string[] {
  const timeouts = [Math.round(timeoutSeconds * 100), getAttemptTimeoutSeconds(timeoutSeconds)].map(String);
  const probeArguments = probes.flatMap((probe, index) => [String(index), ...buildProbeArguments(probe)]);
  return ["sh", "-c", UNPACK + SCRIPT, "probe", ...timeouts, ...probeArguments];
}

function buildProbeArguments(probe: Probe): [method: string, string, string] {
  const { kind, to, address, port, name = NONE, expected: [expectedAddress] = [] } = probe;
  const target = `${joinHostPort(address, port)}/`;
  if (isLookup(probe)) return [`resolve${expectedAddress ? getFamily(expectedAddress) : 4}`, to ? address : NONE, name];
  if (kind === "deny") return ["deny", target, `${joinHostPort(address, POD_PORTS.open)}/`];
  return ["get", kind === "large" ? `${target}large` : target, name];
}

/** Matches output lines to `probes` by index. A probe that printed nothing is omitted. */
export function parseOutcomes(output: string, probes: Probe[]): Map<Probe, Outcome> {
  const outcomes = new Map<Probe, Outcome>();
  for (const [, index, status, text = ""] of output.matchAll(/^(\d+) (passed|failed|skipped) ?(.*)$/gm)) {
    const probe = probes[Number(index)];
    if (probe)
      outcomes.set(
        probe,
        status === "passed" ? compareResponse(probe, text) : parseFailure(probe, status === "skipped", text),
      );
  }
  return outcomes;
}

function compareResponse({ name, expected }: Probe, response: string): Outcome {
  if (!expected) return { status: "passed" };
  const answers = [...response.matchAll(/Address: ([\da-f.:]+)/g)].map(([, address = ""]) =>
    toCanonicalAddress(address),
  );
  const isExpected =
    expected.length === 0 ? answers.length === 0 : expected.some((address) => answers.includes(address));
  if (isExpected) return { status: "passed" };
  const formatAddresses = (addresses: string[]): string => addresses.join(", ") || "no address";
  return {
    status: "failed",
    answers,
    detail: `${name} returned ${formatAddresses(answers)}, expected ${formatAddresses(expected)}`,
  };
}

function parseFailure({ kind }: Probe, isSkipped: boolean, output: string): Outcome {
  if (isSkipped) return { status: "skipped", detail: "the pod's open port could not be reached either" };
  if (kind === "deny") return { status: "failed", detail: "the connection was accepted" };
  if (kind === "ingress" && /HTTP\/1\.\d 30\d/.test(output)) {
    return { status: "skipped", detail: "the controller redirects plain HTTP" };
  }
  const reason = /.*(?:wget: |\*\* )(.*)/.exec(output)?.[1] ?? "";
  const detail = reason.replace(/^can't connect to remote host.*?\): /, "").slice(0, 200);
  return { status: "failed", detail: !detail || /timed out/.test(detail) ? TIMED_OUT : detail };
}
