export interface ObjectRef {
  apiVersion: string;
  kind: string;
  metadata: { name: string; namespace?: string };
}

export interface KubeObject extends ObjectRef {
  metadata: ObjectRef["metadata"] & { labels?: Record<string, string>; annotations?: Record<string, string> };
  [field: string]: unknown;
}
