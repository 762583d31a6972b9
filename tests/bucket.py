"""A real S3 server on loopback, behind a proxy that notes each request."""

import contextlib
import re
import socket
import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor

from mce.storage import Folder
from tests.processes import free_port, make_bucket, s3_server, s3_uri

REQUEST = re.compile(rb"(GET|HEAD|PUT|POST|DELETE) (/\S*) HTTP/1\.1\r\n")


class Bucket(socketserver.ThreadingTCPServer):
    """`requests` holds the method and the path of each. Those that `upload` makes are left out."""

    daemon_threads, request_queue_size = True, 128

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self.requests = port, []

    def uri(self, name):
        return s3_uri(*self.server_address, name)

    def unwatched(self, name):
        return Folder.open(s3_uri("127.0.0.1", self.port, name))

    def upload(self, local, name):
        folder = self.unwatched(name)
        names = [file.relative_to(local).as_posix() for file in local.rglob("*") if file.is_file()]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda name: folder.write(name, (local / name).read_bytes()), names))

    def take(self, pattern=""):
        """The requests since the last call, as `METHOD PATH`, that match."""
        found, self.requests = self.requests, []
        return [request for request in found if re.search(pattern, request)]

    def finish_request(self, client, address):
        with socket.create_connection(("127.0.0.1", self.port)) as server:
            answers = threading.Thread(target=self._pass_on, args=(server, client), daemon=True)
            answers.start()
            self._pass_on(client, server)
            answers.join()

    def _pass_on(self, source, target):
        with contextlib.suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while chunk := source.recv(1 << 20):
                if request := REQUEST.match(chunk):
                    self.requests.append(b" ".join(request.groups()).decode())
                target.sendall(chunk)
            target.shutdown(socket.SHUT_WR)


@contextlib.contextmanager
def serve_bucket(folder):
    """The environment must hold `S3_KEYS`."""
    port = free_port()
    with s3_server(folder, "127.0.0.1", port) as server, Bucket(port) as bucket:
        server.until(lambda: make_bucket(s3_uri("127.0.0.1", port, "")))
        threading.Thread(target=bucket.serve_forever, daemon=True).start()
        try:
            yield bucket
        finally:
            bucket.shutdown()
