"""Turns a formula as people type or paste it into a list of Python's own tokens."""

import re
import unicodedata
from collections.abc import Collection

from symbandit.errors import InputError

_SIGNS = str.maketrans(
    dict.fromkeys("−–—‐‑", "-")
    | dict.fromkeys("×·⋅∗∙", "*")
    | dict.fromkeys("÷⁄∕", "/")
    | dict.fromkeys("[{", "(")
    | dict.fromkeys("]}", ")")
    | {"^": "**", "≤": "<=", "≥": ">=", "≠": "!=", "∞": " oo ", "∣": "|", "~": " not "}
    | {"&": " and ", "∧": " and ", "∨": " or ", "\u200b": ""}
)
_SUPERSCRIPT = re.compile("[⁻⁺]?[⁰¹²³⁴⁵⁶⁷⁸⁹]+")
_FRACTION = re.compile("(\\d*)([¼-¾⅐-⅞])")
NUMBER = re.compile(r"(?:[0-9][0-9_]*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_TOKEN = re.compile(rf"{NUMBER.pattern}|[^\W\d]\w*|\*\*|[<>=!]=|\S")
KEYWORDS = ("and", "or", "not", "if", "else")
OPERATORS = ("+", "-", "*", "/", "**", "%", "<", "<=", ">", ">=", "==", "!=", ",", "(", ")")


def spelled(name: str) -> str:
    """One spelling for θ and theta, θ₁ and theta_1, λ and lambda."""
    words = []
    for letter in unicodedata.normalize("NFKC", name):
        *kind, word = unicodedata.name(letter, "?").split()
        is_greek = kind[:1] == ["GREEK"]
        words.append((word.title() if "CAPITAL" in kind else word.lower()) if is_greek else letter)
    return re.sub(r"_(?=\d)|[\\{}]", "", "".join(words)).replace("lamda", "lambda")


def tokens(text: str, names: Collection[str], functions: Collection[str]) -> list[str]:
    """The tokens, with |x|, √x and products such as 2θ written out. `names` are `spelled`."""
    text = _SUPERSCRIPT.sub(lambda m: f"**({m[0]})", text)
    text = _FRACTION.sub(lambda m: f"({m[1] or 0}+{m[2]})", text)
    text = unicodedata.normalize("NFKC", text).translate(_SIGNS)
    found: list[str] = []
    brackets: list[str] = []
    for token in (part for word in _TOKEN.findall(text) for part in _split(word, names)):
        after_value = bool(found) and (found[-1] == ")" or _is_word(found[-1]))
        if token == "|" and after_value:
            token = ")" if brackets[-1:] == ["|"] else "or"
        if not (_is_word(token) or token in (*KEYWORDS, *OPERATORS, "|", "√")):
            hint = 'Write "==" to compare, and give only the right-hand side of a formula.'
            raise InputError(
                f'has "{token}", which has no meaning in a formula. '
                + (hint if token == "=" else "Use numbers, names, + - * / ^ and round brackets.")
            )
        if after_value and (_is_word(token) or token in ("(", "√")):
            found += _implied(found, token, names, functions)
        if token in ("(", "|"):
            brackets.append(token)
        elif token == ")":
            brackets = brackets[:-1]
        if found[-1:] == ["√"]:
            found[-1:] = ["sqrt", "(", token, ")"] if _is_word(token) else ["sqrt", token]
        else:
            found += ["Abs", "("] if token == "|" else [token]
    return found


def _is_word(token: str) -> bool:
    return token not in KEYWORDS and (token.isidentifier() or bool(NUMBER.fullmatch(token)))


def _split(word: str, names: Collection[str]) -> list[str]:
    """θp as θ and p, where both are known and the whole is not."""
    if word.isidentifier() and not word.isascii() and spelled(word) not in names:
        letters = re.findall(r"[^\W\d_]_?\d*", word)
        if all(spelled(letter) in names for letter in letters):
            return letters
    return [word]


def _implied(
    found: list[str], token: str, names: Collection[str], functions: Collection[str]
) -> list[str]:
    """What stands between two values that are written side by side."""
    last = found[-1]
    if last.isidentifier() and token == "(":
        if spelled(last) not in names or last.lower() in functions:
            return []
    elif last.lower() in functions and spelled(last) not in names:
        raise InputError(f'has "{last}" without brackets. Write {last}({token}).')
    if NUMBER.fullmatch(token):
        raise InputError(f'has nothing between "{last}" and "{token}". Put an operator there.')
    if found[-2:-1] in (["/"], ["**"]) and (found[-2] == "/" or not NUMBER.fullmatch(last)):
        raise InputError(
            f'has "{found[-2]}{last}{token}", which can be read in two ways. Add brackets or a "*".'
        )
    return ["*"]
