/** Words that other tools use for the same thing. */
const SYNONYMS: Record<string, string[]> = {
  "control-plane": ["master", "controller", "server", "etcd", "cp"],
  worker: ["agent", "node"],
  nodes: ["hosts", "machines", "servers"],
  address: ["host", "ip"],
  name: ["hostname", "hostnameoverride", "clustername"],
  internalAddress: ["privateaddress", "internalip", "privateip"],
  plugin: ["cni", "provider"],
  traefik: ["nginx", "ingressnginx"],
  podCidrs: ["podsubnet", "clustercidr"],
  serviceCidrs: ["servicesubnet"],
  key: ["identityfile", "privatekey", "sshkeypath"],
};

function normalizeName(word: string): string {
  return word.toLowerCase().replace(/[\s_-]/g, "");
}

/** The candidate most similar to `word`, if any is similar enough. */
export function findClosestName(word: string, candidates: Iterable<string>): string | undefined {
  if (word.length > 64) return undefined;
  const input = normalizeName(word);
  let best: { name: string; cost: number } | undefined;
  for (const name of candidates) {
    const candidate = normalizeName(name);
    const maxEdits = Math.max(1, Math.floor(candidate.length / 3));
    const minLength = Math.min(input.length, candidate.length);
    // Checked before the edit distance, which would match `cni` to `vni`.
    if (Object.hasOwn(SYNONYMS, name) && SYNONYMS[name]?.includes(input)) return name;
    const isPrefixMatch = minLength > 3 && (input.startsWith(candidate) || candidate.startsWith(input));
    const editCount =
      Math.abs(input.length - candidate.length) > maxEdits ? Infinity : computeEditDistance(input, candidate);
    const cost = editCount <= maxEdits ? editCount : isPrefixMatch ? 10 : Infinity;
    if (cost < (best?.cost ?? Infinity)) best = { name, cost };
  }
  return best?.name;
}

/** The edit distance from `a` to `b`; transposing two adjacent characters counts as one edit. */
export function computeEditDistance(a: string, b: string): number {
  let secondPreviousRow: number[] = [];
  let previousRow = Array.from({ length: b.length + 1 }, (_, column) => column);
  for (let i = 1; i <= a.length; i++) {
    const row = [i];
    for (let j = 1; j <= b.length; j++) {
      const transpositionCost = a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1] ? secondPreviousRow[j - 2] : undefined;
      const substitutionCost = (previousRow[j - 1] ?? 0) + (a[i - 1] === b[j - 1] ? 0 : 1);
      row.push(
        Math.min(
          substitutionCost,
          (previousRow[j] ?? 0) + 1,
          (row[j - 1] ?? 0) + 1,
          (transpositionCost ?? Infinity) + 1,
        ),
      );
    }
    [secondPreviousRow, previousRow] = [previousRow, row];
  }
  return previousRow[b.length] ?? 0;
}
