import { HawserError } from "../util/errors.ts";
import type { DownloadSettings } from "./download.ts";
import { buildBasicAuthorization, getText, HttpStatusError, type Request } from "./http.ts";
import type { ImageReference } from "./image-reference.ts";

/** Sends a request to an image's registry, authenticating when challenged. */
export type RegistryCall = <T>(send: (request: Request) => Promise<T>) => Promise<T>;

export function createRegistrySession(image: ImageReference, settings: DownloadSettings): RegistryCall {
  const login = settings.logins?.[image.registry];
  const basicHeaders: Record<string, string> = login ? buildBasicAuthorization(login.username, login.password) : {};
  const ca = getRegistryCa(settings, image.registry);
  const buildRequest = (headers: Record<string, string>): Request => ({
    network: { ...settings, ca },
    signal: settings.signal,
    headers,
  });
  let sessionHeaders: Record<string, string> = {};

  const authenticate = async (challenge: string): Promise<Record<string, string>> => {
    if (!/^bearer /i.test(challenge)) return basicHeaders;
    const response = await getText(buildTokenUrl(challenge, image), buildRequest(basicHeaders));
    const token = /"(?:access_)?token"\s*:\s*("[^"]+")/.exec(response)?.[1];
    if (!token) throw new HawserError(`The token service of ${image.registry} returned no token.`);
    return { authorization: `Bearer ${JSON.parse(token)}` };
  };

  // Any request may be challenged, since a token can expire during a long pull.
  return async (send) => {
    try {
      return await send(buildRequest(sessionHeaders)).catch(async (error: unknown) => {
        if (!(error instanceof HttpStatusError && error.status === 401 && error.challenge)) throw error;
        sessionHeaders = await authenticate(error.challenge);
        return send(buildRequest(sessionHeaders));
      });
    } catch (error) {
      if (!(error instanceof HttpStatusError && [401, 403].includes(error.status))) throw error;
      throw new HawserError(
        `${image.registry} refused ${login ? `the user ${login.username}` : "a pull without a login"}.`,
        {
          fix: "Check the image's name, and the login under artifacts.registry or registries.",
          cause: error,
        },
      );
    }
  };
}

/** The certificates to trust for `registry`, in addition to the default ones. */
export function getRegistryCa({ ca, registries }: DownloadSettings, registry: string): string | undefined {
  return [ca, registries?.[registry]?.ca].filter(Boolean).join("\n") || undefined;
}

function buildTokenUrl(challenge: string, image: ImageReference): string {
  const getParameter = (name: string): string | undefined =>
    new RegExp(`\\b${name}="([^"]*)"`, "i").exec(challenge)?.[1];
  const realm = getParameter("realm") ?? "";
  if (!realm.startsWith("https://") || !URL.canParse(realm)) {
    throw new HawserError(`${image.registry} names no HTTPS address for its token service.`);
  }
  const url = new URL(realm);
  const service = getParameter("service");
  if (service) url.searchParams.set("service", service);
  url.searchParams.set("scope", getParameter("scope") ?? `repository:${image.repository}:pull`);
  return url.href;
}
