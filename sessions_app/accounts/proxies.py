"""Trusts the X-Forwarded-* headers only on requests from a configured proxy."""

from ipaddress import ip_address

from django.conf import settings
from django.http import HttpRequest, HttpResponseBase

from sessions_app.accounts.request_guard import Handler


def forwarded(get_response: Handler) -> Handler:
    """Sets the client's address and scheme, and drops an untrusted X-Forwarded-Email."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        meta = request.META
        proxied = _is_proxy(meta.get("REMOTE_ADDR", ""))
        if settings.AUTH_REQUIRED and not (proxied and settings.PROXY_AUTH):
            meta.pop("HTTP_X_FORWARDED_EMAIL", None)
        if proxied:
            # Each proxy appends its peer; anything before that could be forged by the client.
            hops = [hop.strip() for hop in meta.get("HTTP_X_FORWARDED_FOR", "").split(",")]
            clients = [hop for hop in hops if hop and not _is_proxy(hop)]
            meta["REMOTE_ADDR"] = clients[-1] if clients else meta["REMOTE_ADDR"]
            if meta.get("HTTP_X_FORWARDED_PROTO") == "https":
                meta["wsgi.url_scheme"] = "https"
        return get_response(request)

    return middleware


def _is_proxy(address: str) -> bool:
    try:
        return any(ip_address(address) in network for network in settings.PROXIES)
    except ValueError:
        return False
