import { generateKeyPairSync, randomBytes, sign, X509Certificate } from "node:crypto";
import { AsnConvert, OctetString } from "@peculiar/asn1-schema";
import * as x509 from "@peculiar/asn1-x509";

const ECDSA_WITH_SHA256 = "1.2.840.10045.4.3.2";
const COMMON_NAME = "2.5.4.3";
const VALIDITY_MS = 10 * 365 * 24 * 3600 * 1000;

const toArrayBuffer = (bytes: Uint8Array): ArrayBuffer => new Uint8Array(bytes).buffer;

/** Returns a serving certificate for `dnsName` and its key, in PEM. */
export function createSelfSignedCertificate(dnsName: string): { certificate: string; key: string } {
  const { publicKey, privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const algorithm = new x509.AlgorithmIdentifier({ algorithm: ECDSA_WITH_SHA256 });
  const value = new x509.AttributeValue({ utf8String: dnsName });
  const name = new x509.Name([
    new x509.RelativeDistinguishedName([new x509.AttributeTypeAndValue({ type: COMMON_NAME, value })]),
  ]);
  const alternativeNames = new x509.SubjectAlternativeName([new x509.GeneralName({ dNSName: dnsName })]);
  const extnValue = new OctetString(AsnConvert.serialize(alternativeNames));
  const tbsCertificate = new x509.TBSCertificate({
    version: x509.Version.v3,
    // The first byte makes the integer positive and minimally encoded.
    serialNumber: toArrayBuffer(Buffer.concat([Buffer.of(1), randomBytes(15)])),
    signature: algorithm,
    issuer: name,
    subject: name,
    validity: new x509.Validity({ notBefore: new Date(), notAfter: new Date(Date.now() + VALIDITY_MS) }),
    subjectPublicKeyInfo: AsnConvert.parse(
      publicKey.export({ type: "spki", format: "der" }),
      x509.SubjectPublicKeyInfo,
    ),
    extensions: new x509.Extensions([new x509.Extension({ extnID: x509.id_ce_subjectAltName, extnValue })]),
  });
  const signatureValue = toArrayBuffer(sign("sha256", Buffer.from(AsnConvert.serialize(tbsCertificate)), privateKey));
  const certificate = new x509.Certificate({ tbsCertificate, signatureAlgorithm: algorithm, signatureValue });
  return {
    certificate: new X509Certificate(Buffer.from(AsnConvert.serialize(certificate))).toString(),
    key: privateKey.export({ type: "pkcs8", format: "pem" }).toString(),
  };
}
