"""Highlighting for the one stage that Pygments does not know."""

from typing import ClassVar

from pygments.lexer import RegexLexer
from pygments.token import Keyword, Name, Number, String, Text


class MlirLexer(RegexLexer):
    tokens: ClassVar = {
        "root": [
            (r'"[^"\n]*"', String),
            (r"%[\w#]+", Name.Variable),
            (r"[#@^]\w[\w.]*", Name.Decorator),
            (r"!?\b(?:tensor|tt\.ptr|i\d+|b?f\d+)\b", Keyword.Type),
            (r"\b[a-z]+\.[\w.]+", Keyword),
            (r"-?\b\d[\w.+]*", Number),
            (r"\w+|\s+|.", Text),
        ]
    }
