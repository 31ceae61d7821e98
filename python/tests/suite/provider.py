"""A mock payment provider, which runs in a thread or as a program, and a client that retries."""

import http.client
from http.server import BaseHTTPRequestHandler, HTTPServer


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_GET = do_POST

    def log_message(self, *_):
        pass


def server(*statuses):
    """It answers with these statuses in turn, and then with 200."""
    made = HTTPServer(("127.0.0.1", 0), Handler)
    made.statuses = list(statuses)
    return made


def send(port, path="/v1/charges", *, method="POST", key=None, tries=2, host="127.0.0.1"):
    for _ in range(tries):
        connection = http.client.HTTPConnection(host, port, timeout=5)
        try:
            connection.request(method, path, b"order=42", {"Idempotency-Key": key} if key else {})
            if connection.getresponse().status == 200:
                return True
        except OSError:
            pass
        finally:
            connection.close()
    return False


if __name__ == "__main__":
    own = server()
    print(own.server_port, flush=True)
    own.serve_forever()
