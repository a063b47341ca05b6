import { copyFile, mkdir, writeFile } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { join, resolve } from "node:path";
import { withCache } from "../../../src/lab/cache.ts";
import { bootstrapDebian, DEBIAN_SUITE } from "../../../src/lab/debian.ts";
import { removeTree, runCommand } from "../../../src/lab/system.ts";

/** From backports, since stable's kernel cannot run User-mode Linux on more than one CPU. */
const SOURCE_PACKAGE = "linux-source-7.2";
const ADD_BACKPORTS = `--setup-hook=sed -n '1s/ ${DEBIAN_SUITE} / ${DEBIAN_SUITE}-backports /p' "$1"/etc/apt/sources.list >"$1"/etc/apt/sources.list.d/backports.list`;

const OPTIONS = `
  64BIT SMP MODULES MODULE_UNLOAD BINFMT_ELF BINFMT_SCRIPT SYSVIPC POSIX_MQUEUE KEYS IKCONFIG IKCONFIG_PROC
  HIGH_RES_TIMERS NO_HZ_IDLE SECCOMP SECCOMP_FILTER BPF_SYSCALL PSI SWAP

  CGROUPS MEMCG BLK_CGROUP CGROUP_SCHED FAIR_GROUP_SCHED CFS_BANDWIDTH CGROUP_PIDS CPUSETS CGROUP_FREEZER CGROUP_DEVICE
  CGROUP_CPUACCT CGROUP_BPF NAMESPACES UTS_NS IPC_NS USER_NS PID_NS NET_NS

  DEVTMPFS DEVTMPFS_MOUNT TMPFS TMPFS_XATTR TMPFS_POSIX_ACL EXT4_FS EXT4_FS_POSIX_ACL EXT4_FS_SECURITY OVERLAY_FS
  AUTOFS_FS HOSTFS INOTIFY_USER FANOTIFY BLK_DEV BLK_DEV_UBD STDERR_CONSOLE NULL_CHAN UML_RANDOM HW_RANDOM

  AUDIT SECURITY SECURITYFS SECURITY_NETWORK SECURITY_APPARMOR SECURITY_SELINUX SECURITY_SELINUX_DEVELOP

  NET PACKET UNIX INET IPV6 IP_ADVANCED_ROUTER IP_MULTIPLE_TABLES IPV6_MULTIPLE_TABLES IP_MULTICAST INET_DIAG NETDEVICES
  NET_CORE UML_NET_VECTOR VETH VXLAN TUN DUMMY WIREGUARD GENEVE NET_IPIP BRIDGE BRIDGE_NETFILTER
  NET_SCHED NET_SCH_INGRESS NET_SCH_TBF NET_CLS_ACT NET_CLS_BPF NET_CLS_U32

  NETFILTER NETFILTER_ADVANCED NF_CONNTRACK NF_CONNTRACK_MARK NF_CT_NETLINK NF_NAT NF_CONNTRACK_BRIDGE
  NF_TABLES NF_TABLES_INET NF_TABLES_IPV4 NF_TABLES_IPV6 NF_TABLES_NETDEV NF_TABLES_BRIDGE
  NFT_BRIDGE_META NFT_CT NFT_NAT NFT_MASQ NFT_REDIR NFT_NUMGEN NFT_HASH NFT_LIMIT NFT_LOG NFT_REJECT NFT_COMPAT NFT_QUEUE
  NFT_FIB_IPV4 NFT_FIB_IPV6 NFT_FIB_INET NETFILTER_NETLINK_QUEUE NETFILTER_NETLINK_ACCT

  NETFILTER_XTABLES NETFILTER_XT_MARK NETFILTER_XT_NAT NETFILTER_XT_TARGET_MASQUERADE NETFILTER_XT_TARGET_REDIRECT
  NETFILTER_XT_MATCH_COMMENT NETFILTER_XT_MATCH_CONNTRACK NETFILTER_XT_MATCH_ADDRTYPE NETFILTER_XT_MATCH_MULTIPORT
  NETFILTER_XT_MATCH_STATISTIC NETFILTER_XT_MATCH_RECENT NETFILTER_XT_MATCH_NFACCT
  IP_NF_IPTABLES IP_NF_TARGET_REJECT IP6_NF_IPTABLES IP6_NF_TARGET_REJECT

  IP_SET IP_SET_HASH_IP IP_SET_HASH_NET IP_SET_HASH_IPPORT IP_SET_HASH_IPPORTIP IP_SET_HASH_IPPORTNET IP_SET_HASH_NETNET
  IP_SET_BITMAP_PORT IP_SET_LIST_SET NETFILTER_XT_SET NF_CONNTRACK_ZONES NF_CONNTRACK_EVENTS NF_CONNTRACK_LABELS
  NETFILTER_NETLINK_LOG NETFILTER_NETLINK_GLUE_CT NF_LOG_SYSLOG NFT_SOCKET NFT_TPROXY
  NETFILTER_XT_CONNMARK NETFILTER_XT_TARGET_CT NETFILTER_XT_TARGET_TPROXY NETFILTER_XT_TARGET_LOG NETFILTER_XT_TARGET_NFLOG
  NETFILTER_XT_TARGET_NFQUEUE NETFILTER_XT_TARGET_TCPMSS NETFILTER_XT_MATCH_SOCKET NETFILTER_XT_MATCH_PHYSDEV
  NETFILTER_XT_MATCH_LIMIT NETFILTER_XT_MATCH_STATE NETFILTER_XT_MATCH_CONNLABEL NETFILTER_XT_MATCH_U32
  NETFILTER_XT_MATCH_BPF IP_NF_MATCH_RPFILTER IP6_NF_MATCH_RPFILTER
  IP_ROUTE_MULTIPATH SYN_COOKIES INET_UDP_DIAG INET_DIAG_DESTROY XFRM_USER CGROUP_NET_CLASSID NET_SCH_FQ
`
  .trim()
  .split(/\s+/);

export interface KernelImage {
  executable: string;
  /** Holds `lib/modules/RELEASE`, from which modprobe learns what is built in. */
  modulesRoot: string;
}

/** `KERNEL_DIR` names a directory with a prebuilt `linux` and its `lib/modules`. */
export async function ensureKernelImage(): Promise<KernelImage> {
  const directory = resolve(process.env.KERNEL_DIR ?? (await buildKernel()));
  return { executable: join(directory, "linux"), modulesRoot: directory };
}

/** Builds Debian's kernel source as User-mode Linux, once. */
function buildKernel(): Promise<string> {
  return withCache("kernel", [SOURCE_PACKAGE, OPTIONS], async (output) => {
    const scratch = join(output, "scratch");
    const source = join(scratch, "source");
    await mkdir(source, { recursive: true });
    await bootstrapDebian(join(scratch, "package"), [SOURCE_PACKAGE], ["--variant=extract", ADD_BACKPORTS]);
    const archive = join(scratch, `package/usr/src/${SOURCE_PACKAGE}.tar.xz`);
    await runCommand("tar", ["--extract", "--strip-components=1", "--file", archive, "--directory", source]);
    await writeFile(join(source, "options.config"), OPTIONS.map((option) => `CONFIG_${option}=y\n`).join(""));

    // The distribution's compiler, whose C library the executable then finds at run time.
    const compiler = process.env.KERNEL_CC ?? "/usr/bin/gcc";
    const make = (...targets: string[]): Promise<string> =>
      runCommand("make", ["--silent", "ARCH=um", `CC=${compiler}`, `HOSTCC=${compiler}`, ...targets], { cwd: source });
    await make("KCONFIG_ALLCONFIG=options.config", "allnoconfig");
    await make(`--jobs=${availableParallelism()}`, "linux", "modules");
    await make(`INSTALL_MOD_PATH=${output}`, "modules_install");
    await copyFile(join(source, "linux"), join(output, "linux"));
    await removeTree(scratch);
  });
}
