"""viser's server, closed to other machines and to other sites' pages.

As it comes, it takes a connection from any page that the user has open, moves to another port without asking, and
offers a public tunnel.
"""

import errno
import io
import re
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from http import HTTPStatus
from typing import Any
from unittest.mock import patch

import viser
from websockets.asyncio.server import ServerConnection, serve
from websockets.http11 import Request, Response

from posecore.errors import PosewrightError, require

HOST = "127.0.0.1"
OWN_HOSTS = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
"""With any port, as an SSH tunnel may have another."""
CONTENT_POLICY = "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; frame-ancestors 'none'"
"""The browser then loads nothing from elsewhere, and no other page can frame this one. viser's script is inline."""
RequestHandler = Callable[[ServerConnection, Request], Response | None]


def listening(port: int | None) -> socket.socket:
    try:
        return socket.create_server((HOST, port or 0))
    except OSError as error:
        cause = "is in use" if error.errno == errno.EADDRINUSE else "is not allowed"
        raise PosewrightError(f"Port {port} {cause}. Choose another --port, or leave it out.") from error


def _is_own(request: Request) -> bool:
    hosts, origins = request.headers.get_all("Host"), request.headers.get_all("Origin")
    # Another site can point its own name at this machine, and its pages then have the origin of that host.
    if len(hosts) != 1 or not OWN_HOSTS.fullmatch(hosts[0]):
        return False
    # A query can tell viser's page to take its content, scripts included, from elsewhere.
    return request.path == "/" and all(origin == f"http://{hosts[0]}" for origin in origins)


def _guarded(handle: RequestHandler) -> RequestHandler:
    def guard(connection: ServerConnection, request: Request) -> Response | None:
        if not _is_own(request):
            return connection.respond(HTTPStatus.FORBIDDEN, "Open the address that `posewright view` printed.\n")
        response = handle(connection, request)
        if response is not None:
            response.headers["Content-Security-Policy"] = CONTENT_POLICY
        return response

    return guard


class _UnsharedServer(viser.ViserServer):
    def request_share_url(self, verbose: bool = True) -> None:
        """viser's would open the tunnel for any tab that asks, even with the button hidden."""


@contextmanager
def serving(listener: socket.socket) -> Iterator[viser.ViserServer]:
    guarded = False

    def guarded_serve(
        handler: Any, _host: str, _port: int, *, process_request: RequestHandler, **options: Any
    ) -> serve:
        nonlocal guarded
        guarded = True
        return serve(handler, sock=listener, process_request=_guarded(process_request), close_timeout=1, **options)

    # viser takes neither a socket nor a check of requests, so both go into its one call of websockets. It also prints
    # banners on standard output, which is for results.
    with patch("websockets.asyncio.server.serve", guarded_serve), redirect_stdout(io.StringIO()):
        server = _UnsharedServer(HOST, 0, verbose=False)
    try:
        require(guarded, f"viser {viser.__version__} cannot be closed to other sites. Run: pip install viser==1.1.1")
        server.gui.configure_theme(dark_mode=True, show_logo=False, show_share_button=False)
        yield server
    finally:
        with redirect_stdout(io.StringIO()):
            server.stop()
