import { CertificationRequest } from "@peculiar/asn1-csr";
import { AsnConvert } from "@peculiar/asn1-schema";
import { Extensions, id_ce_subjectAltName, SubjectAlternativeName } from "@peculiar/asn1-x509";

const EXTENSION_REQUEST = "1.2.840.113549.1.9.14";
const ATTRIBUTE_NAMES: Record<string, string> = { "2.5.4.3": "CN", "2.5.4.10": "O" };
const PEM = /^-----BEGIN CERTIFICATE REQUEST-----\n([A-Za-z\d+/=\n]+)-----END CERTIFICATE REQUEST-----\n?$/;
const MAX_LENGTH = 16_384;

export interface RequestedNames {
  /** Such as "O=system:nodes", sorted. */
  subject: string[];
  dnsNames: string[];
  addresses: string[];
}

/**
 * Parses a PKCS #10 request of exactly the form that a kubelet sends. Anything more is rejected, since the signer might
 * find names in a part that this function skipped.
 */
export function readRequest(pem: string): RequestedNames {
  const [, base64] = (pem.length <= MAX_LENGTH && PEM.exec(pem)) || [];
  if (!base64) throw new Error("spec.request is not a single PEM certificate request");
  const request = AsnConvert.parse(Buffer.from(base64, "base64"), CertificationRequest);
  const { subject, attributes } = request.certificationRequestInfo;
  const attribute = requireSingle(attributes, "attribute");
  if (attribute.type !== EXTENSION_REQUEST)
    throw new Error(`the request has the unsupported attribute ${attribute.type}`);
  const extension = requireSingle(
    AsnConvert.parse(requireSingle(attribute.values, "list of extensions"), Extensions),
    "extension",
  );
  if (extension.extnID !== id_ce_subjectAltName)
    throw new Error(`the request has the unsupported extension ${extension.extnID}`);
  const names = [...AsnConvert.parse(extension.extnValue, SubjectAlternativeName)];
  const dnsNames = names.flatMap(({ dNSName }) => dNSName ?? []);
  const addresses = names.flatMap(({ iPAddress }) => iPAddress ?? []);
  if (dnsNames.length + addresses.length !== names.length) {
    throw new Error("the request has a subject alternative name that is neither a DNS name nor an address");
  }
  const parts = [...subject].flatMap((group) => [...group]);
  return {
    subject: parts.map(({ type, value }) => `${ATTRIBUTE_NAMES[type] ?? type}=${value.toString()}`).sort(),
    dnsNames,
    addresses,
  };
}

function requireSingle<T>(items: ArrayLike<T> | undefined, itemName: string): T {
  const item = items?.[0];
  if (item === undefined || items?.length !== 1) throw new Error(`the request must have exactly one ${itemName}`);
  return item;
}
