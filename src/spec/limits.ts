/** Input that exceeds these limits is rejected before it uses much time or memory. */
export const LIMITS = {
  bytes: 8 * 1024 * 1024,
  /** Scalars, lists and mappings, with aliases expanded. */
  values: 500_000,
  depth: 32,
  /** The length of a value outside the free-form overrides. */
  text: 4096,
  /** Also the maximum entry count of any list or mapping. */
  nodes: 10_000,
  /** Unknown or duplicate keys. Above this count, the input is not a cluster file. */
  problems: 10_000,
} as const;
