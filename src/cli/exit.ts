/** A command that ends without an error but not in success sets `process.exitCode` to one of these. */
export const EXIT = { ok: 0, failure: 1, usage: 2, changesPending: 3, uncertain: 4 } as const;
