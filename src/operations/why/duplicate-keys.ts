/** Charts often repeat a key, and Helm uses its last value. `why` refuses only a repetition that could hide a mistake. */
import { isMap, isNode, isPair, LineCounter, parseAllDocuments, visit } from "yaml";

/** A repetition at or below one of these keys can change the answer. */
const READ_SUBTREES = ["labels", "selector", "ports", "items"];
const READ_KEYS = ["metadata", "name", "namespace", "spec", "template", "containers", "initContainers", "hostNetwork"];

/** The line of the first repeated key that is at the top level, as after a missing `---`, or changes a field that is read. */
export function findAmbiguousKeyLine(text: string): number | undefined {
  const lineCounter = new LineCounter();
  let offset: number | undefined;
  for (const document of parseAllDocuments(text, { uniqueKeys: false, lineCounter, logLevel: "silent" })) {
    const isPolicy = !isMap(document.contents) || /policy/i.test(String(document.get("kind")));
    visit(document, {
      Map(_, mapping, ancestors) {
        const path = ancestors.flatMap((node) => (isPair(node) ? String(node.key) : []));
        const values = new Map<string, unknown>();
        for (const { key, value } of mapping.items) {
          const name = String(key);
          if (values.has(name)) {
            const isRead =
              isPolicy || READ_KEYS.includes(name) || [...path, name].some((part) => READ_SUBTREES.includes(part));
            if (path.length === 0 || (isRead && JSON.stringify(values.get(name)) !== JSON.stringify(value))) {
              offset = (isNode(key) && key.range?.[0]) || 0;
              return visit.BREAK;
            }
          }
          values.set(name, value);
        }
        return undefined;
      },
    });
    if (offset !== undefined) return lineCounter.linePos(offset).line;
  }
  return undefined;
}
