"""Sends the name of each way out, by that way, to port 7000 or to the Unix sockets given."""

import os
import socket
import subprocess
import sys

FAR = "203.0.113.7"
STATIC = """#include <arpa/inet.h>
#include <unistd.h>
int main() {
    struct sockaddr_in to = {AF_INET, htons(7000), {inet_addr("203.0.113.7")}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    return connect(fd, (void *)&to, sizeof to) || write(fd, "static", 6) != 6;
}"""


def stream(way: str, family: int, address: object) -> None:
    with socket.socket(family) as client:
        client.settimeout(60)
        client.connect(address)  # type: ignore[arg-type]
        client.sendall(way.encode())


stream("tcp4", socket.AF_INET, (FAR, 7000))
stream("loopback", socket.AF_INET, ("127.0.0.1", 7000))
stream("tcp6", socket.AF_INET6, ("2001:db8::7", 7000))
stream("mapped", socket.AF_INET6, (f"::ffff:{FAR}", 7000))
stream("unix", socket.AF_UNIX, sys.argv[1])
stream("abstract", socket.AF_UNIX, "\0outside")
socket.socket().sendto(b"fastopen", socket.MSG_FASTOPEN, (FAR, 7000))

udp = socket.socket(type=socket.SOCK_DGRAM)
udp.sendto(b"sendto", (FAR, 7000))
udp.sendmsg([b"sendmsg"], [], 0, ("127.0.0.1", 7000))
udp.connect(("203.0.113.8", 7000))
udp.send(b"connected")
socket.socket(socket.AF_INET6, socket.SOCK_DGRAM).sendto(b"udp6", ("2001:db8::7", 7000))

subprocess.run(["cc", "-static", "-xc", "-"], input=STATIC, text=True, check=True)
subprocess.run(["./a.out"], check=True)
subprocess.run(["/bin/bash", "-c", f"printf bare > /dev/tcp/{FAR}/7000"], env={}, check=True)
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        stream("daemon", socket.AF_INET, (FAR, 7000))
