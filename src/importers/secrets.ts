import { isSecretName } from "../util/secret-names.ts";

/** A PEM block, a URL with a user or a query, an Authorization header, an Ansible vault, or a join token of RKE2 or kubeadm. */
const SECRET_VALUE =
  /-----BEGIN|LS0tLS1CRUdJT|:\/\/[^\s/@]{1,500}@|^[^\s:@/]{1,200}:[^\s@]{1,500}@|:\/\/[^\s?]{1,500}\?|\$ANSIBLE_VAULT|\b(Bearer|Basic) [\w+/.~=-]{8}|::(server|node):|^[a-z\d]{6}\.[a-z\d]{16}$/;

export const SECRET = "the value is a secret, and cluster.yaml stores no secrets";

/** Stricter than `isSecretName`, for user-defined names. By Ansible's convention, a secret's name starts with `vault_`. */
export function mayNameSecret(name: string): boolean {
  return isSecretName(name) || /^vault_|secret|token|credential/i.test(name);
}

export function looksSecret(text: string): boolean {
  return SECRET_VALUE.test(text);
}
