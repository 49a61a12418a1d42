"""Who may connect."""

import ipaddress
import secrets
from collections.abc import Collection
from http import HTTPStatus

from websockets.datastructures import Headers

from valtiming.errors import ValTimingError


class Access:
    """With no token, only programs on this machine. A web page needs its origin to be listed, with a token or not."""

    def __init__(self, host: str, token: str | None, origins: Collection[str]) -> None:
        if token is not None and not token.strip():
            raise ValTimingError("the token is empty")
        if token is None and not _is_loopback(host):
            raise ValTimingError(f"other machines could reach {host!r}, so it needs a token: set VALTIMING_TOKEN")
        for origin in origins:
            scheme, _, site = origin.rstrip("/").partition("://")
            if not (scheme and site) or "/" in site or "*" in site:
                raise ValTimingError(f"an origin is a scheme and a host, such as http://localhost:3000, not {origin!r}")
        self._token, self._origins = token, {origin.rstrip("/").lower() for origin in origins}

    def refusal(self, headers: Headers, token: str | None) -> tuple[HTTPStatus, str] | None:
        """`token` is the one in the address, for a client that cannot set a header."""
        if not all(self._trusts(origin.lower(), headers) for origin in headers.get_all("Origin")):
            return HTTPStatus.FORBIDDEN, "a web page may connect only if --allow-origin names it"
        if self._token is None:
            return None
        given = [value.partition(" ")[2] for value in headers.get_all("Authorization")]
        given += [token, token.replace(" ", "+")] if token else []  # in an address, a bare + is read as a space
        if any(secrets.compare_digest(one.encode(errors="replace"), self._token.encode()) for one in given):
            return None
        return HTTPStatus.UNAUTHORIZED, "the token is missing or wrong"

    def _trusts(self, origin: str, headers: Headers) -> bool:
        """Some client libraries give the server's own address as their origin. So would a page that rebinds its DNS."""
        site = origin.partition("://")[2]
        own = [site] == [host.lower() for host in headers.get_all("Host")]
        return origin in self._origins or (own and (self._token is not None or _is_loopback(site.rpartition(":")[0])))


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"
