"""Numbers as people write them: decimal commas, thousands marks, currencies and percentages."""

import re
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pandas as pd

from symbandit.errors import InputError

CURRENCY = re.compile("[$¢£¥₠-⃀]")
AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
OTHER_MARK = {".": ",", ",": "."}
_WORDS = {"true": "1", "false": "0", "yes": "1", "no": "0", "na": ""}
_UNIT = re.compile(rf"([-+]?){CURRENCY.pattern}\s*(.+)|(.+?)\s*(?:%|{CURRENCY.pattern})")
_DECIMAL = re.compile(r"-?\d+([.,])(?:\d{1,2}|\d{4,})")
_GAP = re.compile(r"(?<=\d)[ '’\xa0\u202f](?=\d{3}(?!\d))")
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(?=[.,]?\d)(?:\d*|[1-9]\d{{0,2}}(?:\{group}\d{{3}})+)(?:\{mark}\d*)?(?:e[-+]?\d+)?"
    )
    for mark, group in OTHER_MARK.items()
}


def readings(text: str) -> dict[str, float]:
    """The number that a text means under each decimal mark that can read it."""
    if decimal := _DECIMAL.fullmatch(text):  # The usual case, which is worth a quick way.
        return {decimal[1]: float(text.replace(",", "."))}
    text = _GAP.sub("", text.strip().lower().replace("−", "-"))
    scale = "e-2" if text.endswith("%") else ""
    if unit := _UNIT.fullmatch(text):
        text = unit[3] or unit[1] + unit[2]
    return {
        mark: float((text + scale).replace(group, "").replace(mark, "."))
        for mark, group in OTHER_MARK.items()
        if _NUMBER[mark].fullmatch(text + scale)
    }


def is_ambiguous(text: str) -> bool:
    """Whether the decimal mark decides which number this is, as for 1.234."""
    return len(set(readings(text).values())) > 1


def mark_of_labels(labels: Iterable[object], mark: str, sep: str) -> str:
    """The decimal mark of arms or row names, or "" if nothing settles it.

    They may be text in a style of their own, so what they show counts before the file's `mark`.
    """
    by_label = {str(label): readings(str(label)) for label in labels}
    shown = {next(iter(each)) for each in by_label.values() if len(each) == 1}
    if len(shown) == 1:
        return shown.pop()
    has_comma = any("," in label for label, each in by_label.items() if each)
    return mark or ("." if sep == "," and not has_comma else "")


def numbers(
    source: str, frame: pd.DataFrame, sep: str, whole: Collection[int] = ()
) -> tuple[pd.DataFrame, str]:
    """The cells as floats, NaN where blank, and their one decimal mark: "" if they show none.

    `whole` gives the positions of the columns that hold counts.
    """
    is_text = np.array([dtype.kind not in "biuf" for dtype in frame.dtypes], bool)
    text = frame.loc[:, is_text].to_numpy(object)
    codes, distinct = pd.factorize(text.ravel())
    codes, values = codes.reshape(text.shape), [*map(str, distinct), ""]
    codes[codes < 0] = len(distinct)
    counts = np.unique(codes[:, np.isin(np.flatnonzero(is_text), list(whole))]).tolist()
    try:
        parsed, mark = _plain(values, counts, sep) or _styled(values, counts, sep)
    except _BadCell as error:
        code, cause = error.args
        row, column = np.argwhere(codes == code)[0]
        raise InputError(
            f'{source}, row {frame.index[row]}, column "{frame.columns[is_text][column]}": '
            f'"{values[code]}" {cause}'
        ) from None
    result = np.empty(frame.shape)
    result[:, is_text] = parsed[codes]
    result[:, ~is_text] = frame.loc[:, ~is_text].to_numpy(float, na_value=np.nan)
    return pd.DataFrame(result, index=frame.index, columns=frame.columns), mark


class _BadCell(Exception):
    """The position of a value, and what is wrong with it."""


def _plain(values: Sequence[str], counts: Sequence[int], sep: str) -> tuple[np.ndarray, str] | None:
    """Read numbers as programs write them, which is quick; None if any is written otherwise."""
    joined = "".join(values)
    if not re.fullmatch(r"[-+.0-9eE ]*", joined):
        return None
    try:
        parsed = np.array([value or "nan" for value in values], dtype=float)
    except ValueError:
        return None
    has_point = any("." in value and not AMBIGUOUS.fullmatch(value.strip()) for value in values)
    may_group = "." in (joined if sep == ";" else "".join(values[i] for i in counts))
    if np.isinf(parsed).any() or (may_group and not has_point):
        return None
    return parsed, "." if has_point else ""


def _styled(values: Sequence[str], counts: Sequence[int], sep: str) -> tuple[np.ndarray, str]:
    """Settle whether "," or "." is the decimal mark, from the cells that allow one reading."""

    def refuse(which: np.ndarray, cause: str) -> None:
        if which.any():
            raise _BadCell(int(which.argmax()), cause)

    def holds(pattern: str) -> np.ndarray:
        return np.array([*map(re.compile(pattern).search, texts)], object).astype(bool)

    texts = [_WORDS.get(text := value.strip().lower(), text) for value in values]
    read = [readings(text) for text in texts]
    under = {mark: np.array([each.get(mark, np.nan) for each in read]) for mark in OTHER_MARK}
    point, comma = np.isfinite(under["."]), np.isfinite(under[","])
    is_filled = np.array([*map(bool, texts)])
    refuse(
        holds("^="),
        "is not a finite number, but a formula that was never calculated. Open the file in a "
        "spreadsheet, let it recalculate, and save it.",
    )
    refuse(is_filled & ~point & ~comma, "is not a finite number. Correct it, or blank it.")
    currencies = [*dict.fromkeys(CURRENCY.findall("".join(texts)))]
    for other in currencies[1:]:
        cause = f"is in {other}, but other cells are in {currencies[0]}. Use one currency."
        refuse(holds(re.escape(other)), cause)
    mark = "." if (point & ~comma).any() else "," if (comma & ~point).any() else ""
    if mark == ".":
        refuse(comma & ~point, "has a decimal comma, but other cells have a point. Use one mark.")
    doubtful = point & comma & (under["."] != under[","])
    if doubtful.any():
        # 5,125 among points is 5125 only if the file shows that it groups thousands.
        has_groups = holds(r"[.,].*[.,]").any() or (mark == "." and sep == ",")
        # A count is whole, so its mark groups, unless every number is written as in 12.000.
        has_integers = (is_filled & ~holds("[.,]")).any()
        for text in (texts[i] for i in counts if doubtful[i]):
            implied = "." if "," in text else ","
            is_sure = not mark and (has_integers or not text.endswith("000"))
            if mark == implied or (is_sure and implied != sep):
                mark, has_groups = implied, True
        # Prices rarely have three decimals, and semicolons come with decimal commas.
        is_foreign = sep == ";" or any(text[-1:] in currencies for text in texts)
        suspect = OTHER_MARK[mark] if mark else ".," if is_foreign else ","
        is_count = np.isin(np.arange(len(texts)), counts)
        if not (mark and has_groups):
            refuse(
                doubtful & (holds(f"[{suspect}]") | (is_count & (not mark))),
                "could have decimals or a thousands mark. Write thousands without a mark, and "
                "decimals with the file's one mark and a 0 at the end, as in 1,2340 or 1.2340.",
            )
    return under[mark or "."], mark
