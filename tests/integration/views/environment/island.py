"""island.py LOG PROGRAM...: runs a program among mock servers, in new user, network and mount namespaces.

Nothing leads out of them. The name server gives `inner.*` a private address, `local.*` the loopback, `mixed.*` a public
and a private one, `unknown.*` none, and every other name a public one. Each server logs a request before it answers.
"""

import base64
import os
import socket
import socketserver
import subprocess
import sys
import threading

PUBLIC, PRIVATE = "11.0.0.1", "10.0.0.1"
ADDRESSES = {"inner": [PRIVATE], "local": ["127.0.0.1"], "mixed": [PUBLIC, PRIVATE], "unknown": []}
LOG = sys.argv[1]


def log(line):
    with open(LOG, "a") as file:
        file.write(line + "\n")


class Names(socketserver.BaseRequestHandler):
    def handle(self):
        query, server = self.request
        labels, at = [], 12
        while query[at]:
            labels.append(query[at + 1 : at + 1 + query[at]].decode())
            at += 1 + query[at]
        log("lookup " + ".".join(labels))
        found = ADDRESSES.get(labels[0], [PUBLIC]) if query[at + 1 : at + 3] == b"\0\1" else []
        head = query[:2] + b"\x81\x80\0\1\0" + bytes([len(found)]) + b"\0\0\0\0" + query[12 : at + 5]
        records = (b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4" + socket.inet_aton(address) for address in found)
        server.sendto(head + b"".join(records), self.client_address)


class Datagrams(socketserver.BaseRequestHandler):
    def handle(self):
        data, server = self.request
        log("datagram " + data.decode())
        server.sendto(data, self.client_address)


class Site(socketserver.StreamRequestHandler):
    def read(self):
        line, headers = " ".join(self.rfile.readline().decode().split()[:2]), {}
        while header := self.rfile.readline().decode().strip():
            name, value = header.split(":", 1)
            headers[name.lower()] = value.strip()
        login = headers.get("proxy-authorization")
        return line, headers, " as " + base64.b64decode(login.split()[1]).decode() if login else ""

    def answer(self, body):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

    def handle(self):
        line, headers, login = self.read()
        log(f"site {headers.get('host')} {line}{login}")
        self.answer(self.rfile.read(int(headers.get("content-length", 0))) or b"site")


class Proxy(Site):
    """The user's own. It plays the far server too."""

    def handle(self):
        line, _, login = self.read()
        log(f"proxy {line}{login}")
        if line.startswith("CONNECT"):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            self.read()
        self.answer(b"proxy")


def run(*words):
    subprocess.run(words, check=True, env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"})


assert os.readlink("/proc/self/ns/net") != os.environ.pop("OUTER_NETWORK"), "this needs a network of its own"
run("ip", "link", "set", "lo", "up")
for address in PUBLIC, PRIVATE:
    run("ip", "address", "add", address, "dev", "lo")
files = {"resolv.conf": "nameserver 127.0.0.1", "nsswitch.conf": "hosts: files dns", "hosts": "127.0.0.1 localhost"}
for name, text in files.items():
    with open(f"{LOG}.{name}", "w") as file:
        file.write(text + "\n")
    run("mount", "--bind", file.name, f"/etc/{name}")
# It would look names up outside.
if os.path.isdir("/run/nscd"):
    run("mount", "-t", "tmpfs", "tmpfs", "/run/nscd")

socketserver.ThreadingTCPServer.daemon_threads = True
servers = [socketserver.ThreadingTCPServer(("", port), Site) for port in (80, 443, 8080)]
servers.append(socketserver.ThreadingTCPServer(("", 3128), Proxy))
servers.append(socketserver.UDPServer(("127.0.0.1", 53), Names))
servers.append(socketserver.UDPServer(("", 9999), Datagrams))
for server in servers:
    threading.Thread(target=server.serve_forever, daemon=True).start()
sys.exit(subprocess.run(sys.argv[2:]).returncode)
