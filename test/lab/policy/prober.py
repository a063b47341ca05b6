"""Sends and answers real packets in many network namespaces, on requests in JSON lines.

It is in Python because Node.js has neither setns nor raw sockets, and SCTP is spoken here by raw packets.
"""

import collections
import contextlib
import ctypes
import itertools
import json
import os
import select
import socket
import struct
import sys
import threading
import time

SCTP, INIT, INIT_ACK = 132, 1, 2
IP_TRANSPARENT, IPV6_TRANSPARENT = (socket.SOL_IP, 19), (socket.IPPROTO_IPV6, 75)
SO_RCVBUFFORCE = 33
RESET_ON_CLOSE = struct.pack("ii", 1, 0)
libc = ctypes.CDLL(None, use_errno=True)
poller = select.epoll()
handlers, hosts = {}, {}
arrived, responded = {}, set()
notes = collections.Counter()
flooding = threading.Event()
serial = 0
source_ports, used_ports = itertools.cycle(range(10000, 30000)), collections.defaultdict(set)


def crc_entry(value):
    for _ in range(8):
        value = value >> 1 ^ (0x82F63B78 if value & 1 else 0)
    return value


CRC32C = [crc_entry(byte) for byte in range(256)]


def sctp_packet(source_port, port, tag, chunk, number):
    head = struct.pack("!HHI", source_port, port, tag)
    body = struct.pack("!BBHIIHHI", chunk, 0, 20, number, 65535, 1, 1, number)
    crc = 0xFFFFFFFF
    for byte in head + bytes(4) + body:
        crc = CRC32C[(crc ^ byte) & 255] ^ crc >> 8
    return head + struct.pack("<I", crc ^ 0xFFFFFFFF) + body


def enter(name):
    if libc.setns(hosts[name]["namespace"], 0):
        raise OSError(ctypes.get_errno(), "setns")


def open_socket(address, kind, protocol=0):
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    return socket.socket(family, kind | socket.SOCK_NONBLOCK, protocol)


def watch(sock, handler, events=select.EPOLLIN):
    handlers[sock.fileno()] = lambda: handler(sock)
    poller.register(sock, events)
    return sock


def serve(done, quiet):
    while not done():
        events = poller.poll(quiet)
        if not events:
            return
        for descriptor, _ in events:
            try:
                handlers[descriptor]()
            except OSError:
                pass


def on_connection(sock):
    connection, peer = sock.accept()
    connection.send(peer[0].encode())
    connection.close()


def on_datagram(sock):
    data, peer = sock.recvfrom(2048)
    if data.startswith(b"!"):
        notes[data[1:].decode()] += 1
    elif data.isdigit():
        arrived[int(data)] = peer[0]
        sock.sendto(b"=" + data, peer)


def on_sctp(sock, expected):
    data, peer = sock.recvfrom(2048)
    source_port, port, chunk, number = struct.unpack("!HH8xB15xI", data[-32:])
    if chunk == expected == INIT_ACK:
        responded.add(number)
    elif chunk == expected == INIT:
        arrived[number] = peer[0]
        sock.sendto(sctp_packet(port, source_port, number, INIT_ACK, number), peer)


def sctp_socket(address, expected):
    sock = open_socket(address, socket.SOCK_RAW, SCTP)
    sock.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 1 << 22)
    return watch(sock, lambda sock: on_sctp(sock, expected))


def join(name, pid, addresses, ports):
    host = hosts[name] = {"namespace": os.open(f"/proc/{pid}/ns/net", os.O_RDONLY), "sockets": [], "sctp": {}}
    enter(name)
    for address in addresses:
        # The client's is not bound, so that routing picks its source, as it does for TCP.
        server, host["sctp"][":" in address] = pair = [sctp_socket(address, chunk) for chunk in (INIT, INIT_ACK)]
        server.bind((address, 0))
        host["sockets"] += pair
        for port in ports:
            for kind, handler in (socket.SOCK_STREAM, on_connection), (socket.SOCK_DGRAM, on_datagram):
                sock = open_socket(address, kind)
                sock.bind((address, port))
                if kind == socket.SOCK_STREAM:
                    sock.listen(1024)
                host["sockets"].append(watch(sock, handler))


def leave(name):
    host = hosts.pop(name)
    os.close(host["namespace"])
    for sock in host["sockets"]:
        sock.close()


def fresh_port(*connection):
    """So that no probe rides on the tracked connection of an earlier one."""
    port = next(port for port in source_ports if port not in used_ports[connection])
    used_ports[connection].add(port)
    return port


def start(number, host, address, protocol, port, sourcePort=None):
    source_port = sourcePort or fresh_port(host, address, protocol, port)
    if protocol == "SCTP":
        hosts[host]["sctp"][":" in address].sendto(sctp_packet(source_port, port, 0, INIT, number), (address, 0))
        return None

    def on_answer(sock):
        poller.unregister(sock)
        data = sock.recv(2048)
        arrived.setdefault(number, data.decode())
        responded.add(number)

    enter(host)
    sock = open_socket(address, socket.SOCK_STREAM if protocol == "TCP" else socket.SOCK_DGRAM)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, RESET_ON_CLOSE)
    sock.bind(("", source_port))
    sock.connect_ex((address, port))
    if protocol == "UDP":
        sock.send(b"%d" % number)
    return watch(sock, on_answer)


def probe(probes, quiet):
    """For each: the source that the receiver saw, if it arrived, and whether the answer came back."""
    global serial
    arrived.clear()
    responded.clear()
    numbers = range(serial + 1, serial + 1 + len(probes))
    serial += len(probes)
    sockets = []
    for number, one in zip(numbers, probes):
        try:
            sockets.append(start(number, **one))
        except PermissionError:
            pass  # The sender's own rules dropped it.
        if number % 64 == 0:
            serve(lambda: False, 0)
    serve(lambda: responded.issuperset(numbers), quiet)
    for sock in filter(None, sockets):
        sock.close()
    return [{"seen": arrived.get(number), "responded": number in responded} for number in numbers]


def send(host, address, payload, port, source=None):
    """One UDP datagram. Its source may be anybody's."""
    enter(host)
    with open_socket(address, socket.SOCK_DGRAM) as sock:
        if source:
            sock.setsockopt(*(IPV6_TRANSPARENT if ":" in source else IP_TRANSPARENT), 1)
            sock.bind((source, 0))
        sock.sendto(bytes.fromhex(payload), (address, port))


def flood(host, address, port):
    """Sends a datagram each millisecond until `heard` stops it."""
    enter(host)
    sock = open_socket(address, socket.SOCK_DGRAM)

    def repeat():
        while flooding.is_set():
            with contextlib.suppress(OSError):
                sock.sendto(b"", (address, port))
            time.sleep(0.001)

    flooding.set()
    threading.Thread(target=repeat, daemon=True).start()


def heard():
    """How often each note (a datagram that starts with "!") has arrived since the last call."""
    flooding.clear()
    serve(lambda: False, 0.05)
    counts = dict(notes)
    notes.clear()
    return counts


def rate(host, receiver, address, port, count):
    """New TCP connections a second of CPU time. The kernel does all of the work in this thread."""
    enter(receiver)
    with socket.create_server((address, port)) as listener:
        enter(host)
        started = time.thread_time()
        for _ in range(count):
            with socket.socket() as sock:
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, RESET_ON_CLOSE)
                sock.connect((address, port))
                accepted = listener.accept()[0]
            accepted.close()
        return count / (time.thread_time() - started)


CALLS = {call.__name__: call for call in (join, leave, probe, send, flood, heard, rate)}
for line in sys.stdin:
    name, arguments = json.loads(line)
    try:
        print(json.dumps({"result": CALLS[name](**arguments)}), flush=True)
    except OSError as error:
        print(json.dumps({"error": f"{name}: {error}"}), flush=True)
