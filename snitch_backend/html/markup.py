"""HTML from nested calls. A plain string is always text, so a model's names cannot become tags."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files


class Markup(str):
    """Text that is HTML already."""


Child = str | Iterable["Child"]


def _html(child: Child) -> str:
    if isinstance(child, Markup):
        return child
    if isinstance(child, str):
        return escape(child, quote=False)
    return "".join(map(_html, child))


def tag(name: str, /, *children: Child, **attributes: object) -> Markup:
    """`class_="a"` gives `class="a"`, `data_x=1` gives `data-x="1"`, and None gives nothing."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(str(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    closing = "" if name in ("input", "meta") else f"</{name}>"
    return Markup(f"<{name}{written}>{_html(children)}{closing}")


def color(index: int) -> str:
    """One of the twelve in page.css."""
    return f"var(--c{index % 12})"


def section(title: str, note: str, *children: Child, id: str) -> Markup:
    return tag("section", tag("h2", title), tag("p", note, class_="note"), children, id=id)


def number(value: float | None, layout: str = ",") -> Markup:
    """A table cell."""
    text = "" if value is None else format(value, layout)
    return tag("td", text, class_="number", data_value=value)


def table(headings: Sequence[str], rows: Iterable[Markup], text_columns: Sequence[int]) -> Markup:
    """A click on a heading sorts by that column."""
    heads = (
        tag("th", tag("button", heading), class_=None if column in text_columns else "number")
        for column, heading in enumerate(headings)
    )
    whole = tag("table", tag("thead", tag("tr", heads)), tag("tbody", rows))
    return tag("div", whole, class_="wide")


def figures(pairs: dict[str, str]) -> Markup:
    items = (tag("div", tag("dt", name), tag("dd", value)) for name, value in pairs.items())
    return tag("dl", items, class_="figures")


def _asset(name: str) -> Markup:
    return Markup(files("snitch_backend.html").joinpath(name).read_text(encoding="utf-8"))


def page(title: str, *body: Child, scripts: Sequence[str]) -> str:
    script = Markup("\n".join(map(_asset, scripts)))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", _asset("page.css")),
    )
    content = tag("body", tag("h1", title), body, tag("script", script))
    return f"<!doctype html>\n{tag('html', head, content, lang='en')}\n"
