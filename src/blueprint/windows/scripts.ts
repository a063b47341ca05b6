/** The scripts are fixed text, for Windows PowerShell 5.1. Values from cluster.yaml are passed as JSON. */
import { WINDOWS } from "./paths.ts";

/** Windows PowerShell reads a file in the system's code page, and treats curly quotes as straight quotes. */
function toAsciiJson(value: unknown): string {
  const escapeCharacter = (char: string): string => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value, null, 2).replace(/[^\n -~]/g, escapeCharacter);
}

export function buildJoinScript(plan: unknown): string {
  // No line of JSON starts with '@, which alone would end the here-string.
  return `#Requires -RunAsAdministrator
# Joins this machine to a Hawser cluster. It can be run again, to update the node or after a restart that it asks for.
param([string] $CaCertHash)

$plan = ConvertFrom-Json @'
${toAsciiJson(plan)}
'@
${JOIN}`;
}

const JOIN = String.raw`
$ErrorActionPreference = 'Stop'
$ProgressPreference = 'SilentlyContinue'

function Invoke-Program([string] $Program, [string[]] $Arguments) {
    & $Program @Arguments
    if ($LASTEXITCODE -ne 0) { throw "$Program failed with exit code $LASTEXITCODE." }
}

function New-Folder([string] $Path) {
    New-Item -ItemType Directory -Force -Path $Path | Out-Null
}

function Write-Text([string] $Path, [string] $Text) {
    New-Folder (Split-Path $Path)
    # Set-Content would add a byte order mark, which the JSON readers refuse.
    [IO.File]::WriteAllText((Join-Path (Convert-Path (Split-Path $Path)) (Split-Path $Path -Leaf)), $Text)
}

function Get-Download($Download, [string] $Folder) {
    $file = Join-Path $Folder ($Download.url -split '/')[-1]
    Invoke-WebRequest -UseBasicParsing -Uri $Download.url -OutFile $file
    if ($Download.checksumUrl) {
        Invoke-WebRequest -UseBasicParsing -Uri $Download.checksumUrl -OutFile "$file.sum"
        $published = (-split (Get-Content -Raw "$file.sum"))[0]
        if ((Get-FileHash -Algorithm SHA256 $file).Hash -ne $published) { throw "$($Download.url) has the wrong checksum." }
    }
    $file
}

function Install-Download($Download, [string] $File) {
    if ($Download.folder) {
        New-Folder $Download.folder
        Invoke-Program tar.exe @('-xzf', $File, '-C', $Download.folder, '--strip-components', $Download.strip)
    } else {
        New-Folder (Split-Path $Download.path)
        # A running program can be renamed, though not overwritten.
        if (Test-Path $Download.path) { Move-Item -Force $Download.path "$($Download.path).old" }
        Move-Item $File $Download.path
    }
}

function Set-Firewall {
    Remove-NetFirewallRule -Group Hawser -ErrorAction SilentlyContinue
    foreach ($rule in $plan.firewall) {
        $settings = @{ DisplayName = "Hawser $($rule.name)"; Protocol = $rule.protocol; RemoteAddress = @($rule.from) }
        if ($rule.fromNodes) { $settings.RemoteAddress += $plan.nodes }
        if ($rule.ports) { $settings.LocalPort = $rule.ports }
        New-NetFirewallRule -Group Hawser -Direction Inbound -Action Allow @settings | Out-Null
    }
}

function Join-Cluster([string] $Token) {
    # In a file that only administrators can read, since any user can list a program's arguments.
    $path = '${WINDOWS.config}/join.json'
    $plan.join.discovery.bootstrapToken.token = $Token
    $plan.join.discovery.bootstrapToken.caCertHashes = @($CaCertHash)
    Write-Text $path (ConvertTo-Json -Depth 10 $plan.join)
    try { Invoke-Program '${WINDOWS.bin}/kubeadm.exe' @('join', '--config', $path) } finally { Remove-Item $path }
}

if (-not (Get-NetIPAddress -IPAddress $plan.address -ErrorAction SilentlyContinue)) {
    throw "This script is for $($plan.node), at $($plan.address), and this machine has no such address."
}
$joined = Test-Path '${WINDOWS.kubernetes}/kubelet.conf'
if (-not $joined -and $CaCertHash -notmatch '^sha256:[0-9a-f]{64}$') {
    throw 'Give -CaCertHash sha256:HASH, as "kubeadm token create --print-join-command" prints it on a control plane.'
}
if ((Install-WindowsFeature Containers).RestartNeeded -eq 'Yes') {
    throw 'The Containers feature is now installed. Restart this machine, then run the script again.'
}
if (-not $joined) {
    $token = [Net.NetworkCredential]::new('', (Read-Host -AsSecureString 'Bootstrap token')).Password.Trim()
}

# A folder made in C:\ is writable by every user, and these hold programs that run as SYSTEM, and keys.
foreach ($folder in $plan.privateFolders) {
    New-Folder $folder
    Invoke-Program icacls.exe @((Convert-Path $folder), '/q', '/inheritance:r', '/grant:r', '*S-1-5-18:(OI)(CI)F', '*S-1-5-32-544:(OI)(CI)F')
}

# Nothing is stopped until every download has arrived whole.
$staging = '${WINDOWS.config}/downloads'
New-Folder $staging
$files = @($plan.downloads | ForEach-Object { Get-Download $_ $staging })
Get-Service kubelet, containerd -ErrorAction SilentlyContinue | Stop-Service -Force
for ($i = 0; $i -lt $files.Count; $i++) { Install-Download $plan.downloads[$i] $files[$i] }
Remove-Item -Recurse $staging
foreach ($file in $plan.files) { Write-Text $file.path $file.content }
Set-Firewall

if ($plan.forward) {
    Invoke-Program netsh.exe (@('interface', 'portproxy', 'set', 'v4tov4') + $plan.forward)
}
if (-not (Get-Service containerd -ErrorAction SilentlyContinue)) {
    Invoke-Program '${WINDOWS.containerd}/containerd.exe' @('--register-service')
}
Start-Service containerd
if (-not (Get-Service kubelet -ErrorAction SilentlyContinue)) {
    New-Service -Name kubelet -BinaryPathName $plan.kubelet -DependsOn containerd -StartupType Automatic | Out-Null
}
Set-ItemProperty 'HKLM:\SYSTEM\CurrentControlSet\Services\kubelet' -Name ImagePath -Value $plan.kubelet
Invoke-Program sc.exe @('failure', 'kubelet', 'reset=', '0', 'actions=', 'restart/5000')

if ($joined) { Start-Service kubelet } else { Join-Cluster $token }
Write-Host "$($plan.node) has joined. It becomes Ready once the network plugin's pod has started on it."
`;

/** Runs in a HostProcess pod. */
export const KUBE_PROXY_SCRIPT = `# Starts kube-proxy once the network plugin has made its HNS network.
$ErrorActionPreference = 'Stop'
$plan = Get-Content -Raw '${WINDOWS.plan}' | ConvertFrom-Json

function Wait-For([string] $What, [scriptblock] $Find) {
    while (-not ($found = & $Find)) {
        Write-Host "Waiting for $What"
        Start-Sleep -Seconds 2
    }
    $found
}

# The address that host-local would hand out last. A file of its name counts as a lease, so no pod gets it.
function Lock-Address([string] $Subnet) {
    $address, $prefix = $Subnet -split '/'
    $bytes = [Net.IPAddress]::Parse($address).GetAddressBytes()
    [Array]::Reverse($bytes)
    $bytes = [BitConverter]::GetBytes([uint32] ([BitConverter]::ToUInt32($bytes, 0) + [Math]::Pow(2, 32 - $prefix) - 2))
    [Array]::Reverse($bytes)
    $last = $bytes -join '.'
    New-Item -Force -Path "${WINDOWS.leases}/$($plan.hnsNetwork)/$last" -Value kube-proxy | Out-Null
    $last
}

$network = Wait-For "the network $($plan.hnsNetwork)" { Get-HnsNetwork | Where-Object Name -eq $plan.hnsNetwork }
$config = Get-Content -Raw '${WINDOWS.kubeProxyConfig}' | ConvertFrom-Json
if ($plan.sourceVip) {
    $vip = if ($plan.sourceVip -eq 'reserved') {
        Lock-Address $network.Subnets[0].AddressPrefix
    } else {
        $name = $plan.sourceVip.endpoint
        (Wait-For $name { Get-HnsEndpoint | Where-Object Name -eq $name }).IPAddress
    }
    $config.winkernel | Add-Member -NotePropertyName sourceVip -NotePropertyValue $vip
}

$path = '${WINDOWS.config}/kube-proxy.running.json'
ConvertTo-Json -Depth 10 $config | Set-Content -Encoding Ascii $path
& '${WINDOWS.bin}/kube-proxy.exe' "--config=$path"
exit $LASTEXITCODE
`;
