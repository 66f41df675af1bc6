"""Turns a formula as people type or paste it into a list of Python's own tokens."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from typing import NamedTuple, NoReturn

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
_RAISED = "\ue000"
"""Stands for the ** before a superscript, whose extent is never in doubt."""
_FRACTION = re.compile("([0-9]*)([¼-¾⅐-⅞])")
NUMBER = re.compile(r"(?:[0-9][0-9_]*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_WORD = re.compile(r"[^\W\d]\w*")
_TOKEN = re.compile(rf"{NUMBER.pattern}|{_WORD.pattern}|\*\*|[<>=!]=|\S")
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


class Vocabulary(NamedTuple):
    """The words of a formula. `variables` are `spelled`, and `functions` are in lower case.

    `printed` are the functions as saved text spells them.
    """

    variables: Collection[str]
    constants: Collection[str]
    functions: Collection[str]
    printed: Collection[str]

    def is_value(self, word: str) -> bool:
        """Whether the word names a parameter, a setting or a constant."""
        return spelled(word) in self.variables or spelled(word) in self.constants


def is_plain_name(name: str) -> bool:
    """Whether `tokens` takes the name as one word."""
    return bool(_WORD.fullmatch(name)) and not _is_shifted(name[0])


def tokens(text: str, words: Vocabulary) -> list[str]:
    """The tokens, with |x|, √x and products such as 2θ written out."""
    text = _level(text, words)
    _check_numbers(text, words)
    typed = [part for word in _TOKEN.findall(text) for part in _split(word, words)]
    written: list[str] = []
    brackets: list[str] = []
    for i, token in enumerate(typed):
        after_value = bool(written) and (written[-1] == ")" or _is_word(written[-1]))
        if token == "|" and after_value:
            token = ")" if brackets[-1:] == ["|"] else "or"
        if not (_is_word(token) or token in (*KEYWORDS, *OPERATORS, "|", "√", _RAISED)):
            hint = 'Write "==" to compare, and give only the right-hand side of a formula.'
            raise InputError(
                f'has "{token}", which has no meaning in a formula. '
                + (hint if token == "=" else "Use numbers, names, + - * / ^ and round brackets.")
            )
        if after_value and token in ("**", _RAISED):
            start = _start(written, len(written))
            if written[start] == "√" or written[start - 1 : start] == [_RAISED]:
                _two_ways([*written[start - (written[start] != "√") :], "^"], "Add brackets.")
        is_factor = after_value and (_is_word(token) or token in ("(", "√"))
        if is_factor and not _is_call(written[-1], typed[i:], words):
            _check_product(written, token, words)
            written.append("*")
        if token in ("(", "|"):
            brackets.append(token)
        elif token == ")":
            brackets = brackets[:-1]
        written += ["Abs", "("] if token == "|" else [token]
    for i in reversed([i for i, token in enumerate(written) if token == "√"]):
        end = _end(written, i + 1)
        written[i:end] = ["sqrt", "(", *written[i + 1 : end], ")"]
    return ["**" if token == _RAISED else token for token in written]


def _two_ways(shown: Sequence[str], remedy: str) -> NoReturn:
    text = "".join(shown).replace(_RAISED, "^").replace("**", "^")
    raise InputError(f'has "{text[-60:]}", which can be read in two ways. {remedy}')


def _is_shifted(letter: str) -> bool:
    return unicodedata.decomposition(letter).startswith(("<super>", "<sub>"))


def _level(text: str, words: Vocabulary) -> str:
    """The text in plain signs on one line. Unicode's own folding would read 2ˣ as 2x."""
    if mixed := re.search(r"(?:[0-9]\s+|\.[0-9]*|[^\W\d][0-9]+)[¼-¾⅐-⅞]", text):
        _two_ways(mixed[0], 'Put a "+" or a "*" before the fraction.')
    text = _SUPERSCRIPT.sub(lambda m: f"{_RAISED}({unicodedata.normalize('NFKC', m[0])})", text)
    text = _FRACTION.sub(lambda m: f"({m[1] or 0}+{m[2]})", text)
    for word in () if text.isascii() else _TOKEN.findall(text):
        is_shifted = any(_is_shifted(letter) and not letter.isdigit() for letter in word)
        if _is_shifted(word[0]) or (is_shifted and not words.is_value(word)):
            raise InputError(
                f'has "{word}", which is raised or lowered but is no name or whole power. '
                "Write a power as a^(b)."
            )
    return unicodedata.normalize("NFKC", text).translate(_SIGNS)


def _check_numbers(text: str, words: Vocabulary) -> None:
    """Refuse a number that may end in another place than Python's rules say."""
    if grouped := re.search(r"[0-9]+,0[0-9]+", text):
        _two_ways(grouped[0], "Write numbers with a decimal point and no commas.")
    for match in _TOKEN.finditer(text):
        if not NUMBER.fullmatch(match[0]):
            continue
        rest = text[match.end() :]
        digits, *exponent = re.split("(?=[eE])", match[0])
        # With a parameter e, 2e-1 may be 2*e - 1; but nobody writes 1e for e.
        name = _WORD.match(text, match.start() + len(digits)) if exponent else None
        if name and spelled(name[0]) in words.variables and (digits != "1" or name[0][1:]):
            _two_ways(match[0], f'Put a "*" before {name[0]}, or write the number in full.')
        if re.match("[eE][-+]", rest) and rest[0] not in words.variables:
            _two_ways([match[0], rest[:3]], 'Write a power with "^", or a product with "*".')
        is_exponent = text[: match.start()].endswith("**")
        if re.match(r"%(?!\s*[0-9.])", rest) and not is_exponent:
            _two_ways([match[0], "%"], "Write a percentage as a decimal, or use Mod(a, b).")


def _is_word(token: str) -> bool:
    return token not in KEYWORDS and (token.isidentifier() or bool(NUMBER.fullmatch(token)))


def _split(word: str, words: Vocabulary) -> list[str]:
    """Split a word such as θp into θ and p, if both are known and it holds no longer name."""
    if not word.isidentifier() or word.isascii() or words.is_value(word):
        return [word]
    letters = re.findall(r"[^\W\d_]_?\d*", word)
    if "".join(letters) != word or not all(map(words.is_value, letters)):
        return [word]
    for i in range(len(letters)):
        for j in range(i + 2, min(i + 12, len(letters)) + 1):
            run = "".join(letters[i:j])
            if words.is_value(run) or (j == len(letters) and run in words.printed):
                _two_ways(word, 'Put a "*" between the names.')
    return letters


def _is_call(last: str, ahead: Sequence[str], words: Vocabulary) -> bool:
    """Whether a word is a function that is applied to what follows it."""
    is_function = last.lower() in words.functions
    if not last.isidentifier() or ahead[0] != "(":
        if is_function and not words.is_value(last):
            raise InputError(f'has "{last}" without brackets. Write {last}({ahead[0]}).')
        return False
    if not words.is_value(last):
        return True
    depth = 0
    for token in ahead[: _end(ahead, 0)] if is_function else ():
        depth += (token == "(") - (token == ")")
        if token == "," and depth == 1:
            return True
    if last in words.printed:  # saved text means the function by it
        _two_ways([last, "("], f"Write {last}*(...) for a product, or rename the parameter.")
    return False


def _start(written: Sequence[str], end: int) -> int:
    """Where the number, name, bracket, call or root that ends before `end` starts."""
    start, depth = end, 0
    while start and (start == end or depth):
        start -= 1
        depth += (written[start] == ")") - (written[start] == "(")
    if start and written[start] == "(" and _is_word(written[start - 1]):
        start -= 1
    while start and written[start - 1] == "√":
        start -= 1
    return start


def _end(written: Sequence[str], start: int) -> int:
    """Where the number, name, bracket or call at `start` ends."""
    depth = 0
    for i in range(start, len(written)):
        depth += (written[i] == "(") - (written[i] == ")")
        if not depth and not (_is_word(written[i]) and "(" in written[i + 1 : i + 2]):
            return i + 1
    return len(written)


def _check_product(written: Sequence[str], token: str, words: Vocabulary) -> None:
    """Refuse a factor that may or may not belong to the divisor, exponent or root before it."""
    if NUMBER.fullmatch(token):
        raise InputError(
            f'has nothing between "{written[-1]}" and "{token}". Put an operator there.'
        )
    remedy = 'Add brackets or a "*".'
    end = len(written)
    while end:
        start = signed = _start(written, end)
        if written[start] == "√" and written[start + 1] not in ("(", "Abs") and token != "√":
            _two_ways([*written[start:], token], remedy)
        while signed and written[signed - 1] in ("+", "-"):
            signed -= 1
        operator = written[signed - 1] if signed else ""
        if operator not in ("/", "%", "**", _RAISED):
            return
        left = _start(written, signed - 1)
        # θ^2p and e^(-θ)p are read as in print. In e^2θ, the power may be waiting for its variable.
        is_closed = signed == start and (written[start] == "(" or NUMBER.fullmatch(written[start]))
        varies = any(spelled(word) in words.variables for word in written[left:end])
        if operator != _RAISED and not (operator == "**" and is_closed and varies):
            _two_ways([*written[left:], token], remedy)
        end = signed - 1
