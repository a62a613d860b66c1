"""A table with a heading and notes, for a terminal or a notebook. Users' names stay plain text."""

import html
import textwrap

WIDTH = 80


def as_text(heading: list[str], rows: list[list[str]], notes: list[str]) -> str:
    """Lay the table out in 80 columns. A name that is too long gets a line of its own."""
    rows = [[printable(name), *cells] for name, *cells in rows]
    widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
    room = min(widths[0] - 2, WIDTH - sum(widths[1:]))
    body: list[str] = []
    for name, *cells in rows:
        if len(name) > room:
            body += textwrap.wrap(name, WIDTH)
            name = ""
        numbers = "".join(cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True))
        body.append((name.ljust(room) + numbers).rstrip())
    body.insert(1, "-" * len(body[0]))
    above, below = (
        [line for text in texts for line in textwrap.wrap(printable(text), WIDTH)]
        for texts in (heading, notes)
    )
    return "\n".join([*above, "", *body, "", *below])


def as_html(heading: list[str], rows: list[list[str]], notes: list[str]) -> str:
    """Return the table as HTML."""
    above, below = (
        "<br>".join(html.escape(line) for line in lines if line) for lines in (heading, notes)
    )
    body = "".join(
        "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>"
        for row, tag in zip(rows, ["th", *["td"] * (len(rows) - 1)], strict=True)
    )
    # Notebooks would otherwise typeset whatever lies between two dollar signs.
    content = f"<p>{above}</p><table>{body}</table><p>{below}</p>"
    return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
