"""Finding the message in a text that is mostly HTML or XML, such as an e-mail's body."""

import html
import re

# About 50 tokens. Less does not hide a message, and may be its subject, as in a question on code.
_LONG_MARKUP = 100  # characters
_CLOSING_TAG = re.compile(r"</[A-Za-z][\w:.-]*\s*>")
# An element that is never closed runs to the end, as in a browser. That keeps the search linear.
_MARKUP = re.compile(
    r"""
    <!--.*?(?:-->|\Z)                                      # a comment
    | <(?P<tag>style|script)[\s>].*?(?:</(?P=tag)\s*>|\Z)  # an element that is not shown
    | <!\[CDATA\[ | \]\]>                                  # the marks around literal text
    | <[/!?]?[a-z\[][^<>]*>                                # any other tag, with its attributes
    """,
    re.DOTALL | re.IGNORECASE | re.VERBOSE,
)


def visible_text(text: str) -> str:
    """Return `text` without its tags, styles, scripts and comments, if those are long.

    An encoder reads only the first few hundred tokens, which a style sheet alone can fill.
    A text with little markup, or with nothing else, is returned as it is.
    """
    if not _CLOSING_TAG.search(text):
        return text  # angle brackets alone may be mathematics, or an e-mail address
    without_markup = _MARKUP.sub(" ", text)
    if len(text) - len(without_markup) < _LONG_MARKUP:
        return text
    return " ".join(html.unescape(without_markup).split()) or text
