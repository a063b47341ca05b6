/** Both the C library and the kubelet ignore further `nameserver` lines. */
export const MAX_NAMESERVER_COUNT = 3;
