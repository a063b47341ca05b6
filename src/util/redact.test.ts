import { expect, test } from "vitest";
import { Redactor } from "./redact.ts";

const KEY_LINE = `Hunter2${"A".repeat(57)}`;

test.each([
  "-----BEGIN EC PRIVATE KEY-----\nhunter2\n-----END EC PRIVATE KEY-----",
  `Jan 1 host kubelet[1]: ${KEY_LINE}`,
  "eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJhIn0.hunter2",
  "kubeadm join 192.0.2.1:6443 abcdef.hunter2abcdef012",
  "proxy http://ops:hunter2@proxy.example.org:3128",
  "proxy http://ops:p@hunter2@proxy.example.org:3128",
  "GET https://example.org/a?X-Amz-Signature=hunter2&b=1",
  "Authorization: Bearer hunter2hunter2",
  "    - --oidc-client-secret=hunter2",
  "tool --password hunter2 --verbose",
  'password = "a hunter2"',
  '{"auth":"hunter2"}',
  String.raw`msg="{\"password\":\"a hunter2\"}"`,
  "DB_PASS=hunter2",
  "- name: API_TOKEN\n  value: hunter2",
  '{"name":"DB_PASSWORD","value":"hunter2"}',
  "Env:[]EnvVar{EnvVar{Name:DSN,Value:a hunter2,ValueFrom:nil,},}",
])("redacts %j by its form", (text) => {
  const redacted = new Redactor().redact(text);
  expect(redacted).not.toMatch(/hunter2/i);
  expect(redacted).toContain("[redacted]");
});

test.each([
  `registry.k8s.io/pause@sha256:${"0a".repeat(32)}`,
  "- --service-account-key-file=/etc/kubernetes/pki/sa.pub",
  "- --enable-bootstrap-token-auth-x --authorization-mode=Node,RBAC",
  "bypass: a",
  '["--client-cert-auth=true","--kubelet-client-key=/etc/kubernetes/pki/a.key"]',
  "w-1: installToken: failed after 3 ms",
  "https://198.51.100.1:6443/api/v1/pods?limit=500",
])("retains %j", (text) => expect(new Redactor().redact(text)).toBe(text));

test("redacts a known value, also when encoded, and when it extends another", () => {
  const [redactor, secret] = [new Redactor(), 'a"b (c)+$&'];
  redactor.addSecrets([secret.slice(0, 5), secret, ""]);
  const forms = [secret, JSON.stringify(secret).slice(1, -1), encodeURIComponent(secret), btoa(secret)];
  expect(redactor.redact(forms.join(" "))).toBe(forms.map(() => "[redacted]").join(" "));
});

test.each(["a", "A ", "token ", "://", 'password="\\', "EnvVar{Name:a,"])(
  "takes linear time on %j repeated",
  (unit) => {
    const startTime = performance.now();
    new Redactor().redact(unit.repeat(200_000 / unit.length));
    expect(performance.now() - startTime).toBeLessThan(3000);
  },
);
