/** Tasks of one kind run concurrently, and never overlap with tasks of another kind. */
export class PhaseLock<Kind> {
  private kind: Kind | undefined;
  private readonly running = new Set<Promise<unknown>>();

  async take<T>(kind: Kind, work: () => Promise<T>): Promise<T> {
    while (this.running.size > 0 && this.kind !== kind) await Promise.allSettled(this.running);
    this.kind = kind;
    const pending = work().finally(() => this.running.delete(pending));
    this.running.add(pending);
    return pending;
  }
}
