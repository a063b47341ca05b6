import { createPrivateKey, X509Certificate } from "node:crypto";
import { expect, test } from "vitest";
import { createSelfSignedCertificate } from "./self-signed.ts";

test("the certificate is signed by its own key, and names one host", () => {
  const { certificate, key } = createSelfSignedCertificate("a.invalid");
  const parsed = new X509Certificate(certificate);
  expect(parsed.verify(parsed.publicKey)).toBe(true);
  expect(parsed.checkPrivateKey(createPrivateKey(key))).toBe(true);
  expect(parsed.subjectAltName).toBe("DNS:a.invalid");
});
