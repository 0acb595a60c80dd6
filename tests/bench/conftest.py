"""The browser's fixtures, for the benchmarks that open pages."""

from tests.web.conftest import browser, console_errors, open_page, page

__all__ = ["browser", "console_errors", "open_page", "page"]
