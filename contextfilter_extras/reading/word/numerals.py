# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The forms in which Word writes a list's numbers (ECMA-376, 17.18.59).

>>> numeral(14, "upperRoman"), numeral(28, "lowerLetter"), numeral(21, "ordinalText")
('XIV', 'bb', 'Twenty-first')
"""

from __future__ import annotations

import re

ENGLISH = "ordinal", "cardinalText", "ordinalText"  # in a document that is in English
_PATTERNS = {"none": "", "bullet": "", "decimalZero": "{:02}", "hex": "{:X}"}
_PATTERNS |= {"numberInDash": "- {} -", "001, 002, 003, ...": "{:03}"}
_CAPITALS = {"upperLetter": "lowerLetter", "upperRoman": "lowerRoman"}
_CAPITALS |= {"russianUpper": "russianLower", "Α, Β, Γ, ...": "α, β, γ, ..."}
_ALPHABETS = {  # After z comes aa, and then bb.
    "lowerLetter": "abcdefghijklmnopqrstuvwxyz",
    "russianLower": "абвгдежзиклмнопрстуфхцчшщыэюя",
    "α, β, γ, ...": "αβγδεζηθικλμνξοπρστυφχψω",
    "arabicAlpha": "أبتثجحخدذرزسشصضطظعغفقكلمنهوي",
    "arabicAbjad": "أبجدهوزحطيكلمنسعفصقرشتثخذضظغ",
    "thaiLetters": "กขคงจฉชซฌญฎฏฐฑฒณดตถทธนบปผฝพฟภมยรลวศษสหฬอฮ",
    "chicago": "*†‡§",
}
_SERIES = {  # After the last sign come digits.
    "hindiVowels": "कखगघङचछजझञटठडढणतथदधन",  # These two are named the wrong way round.
    "hindiConsonants": "अआइईउऊऋऌऍऎएऐऑऒओऔ",
    "hebrew2": "אבגדהוזחטיכלמנסעפצקרשת",
    "aiueo": "ｱｲｳｴｵｶｷｸｹｺｻｼｽｾｿﾀﾁﾂﾃﾄﾅﾆﾇﾈﾉﾊﾋﾌﾍﾎﾏﾐﾑﾒﾓﾔﾕﾖﾗﾘﾙﾚﾛﾜｦﾝ",
    "aiueoFullWidth": "アイウエオカキクケコサシスセソタチツテトナニヌネノハヒフヘホマミムメモ",
    "iroha": "ｲﾛﾊﾆﾎﾍﾄﾁﾘﾇﾙｦﾜｶﾖﾀﾚｿﾂﾈﾅﾗﾑｳ",
    "irohaFullWidth": "イロハニホヘトチリヌルヲワカヨタレソツネナラムウ",
    "ganada": "가나다라마바사아자차카타파하",
    "chosung": "ㄱㄴㄷㄹㅁㅂㅅㅇㅈㅊㅋㅌㅍㅎ",
    "ideographTraditional": "甲乙丙丁戊己庚辛壬癸",
    "ideographZodiac": "子丑寅卯辰巳午未申酉戌亥",
    "ideographEnclosedCircle": "㊀㊁㊂㊃㊄㊅㊆㊇㊈㊉",
    "decimalEnclosedCircle": "①②③④⑤⑥⑦⑧⑨⑩⑪⑫⑬⑭⑮⑯⑰⑱⑲⑳",
    "decimalEnclosedCircleChinese": "①②③④⑤⑥⑦⑧⑨⑩",
    "decimalEnclosedParen": "⑴⑵⑶⑷⑸⑹⑺⑻⑼⑽⑾⑿⒀⒁⒂⒃⒄⒅⒆⒇",
    "decimalEnclosedFullstop": "⒈⒉⒊⒋⒌⒍⒎⒏⒐⒑⒒⒓⒔⒕⒖⒗⒘⒙⒚⒛",
}
_DIGITS = {  # and any signs for ten, a hundred and a thousand
    "decimalFullWidth": "０１２３４５６７８９",
    "thaiNumbers": "๐๑๒๓๔๕๖๗๘๙",
    "hindiNumbers": "०१२३४५६७८९",
    "ideographDigital": "〇一二三四五六七八九",
    "koreanDigital": "영일이삼사오육칠팔구",
    "koreanCounting": "영일이삼사오육칠팔구십백천",
    "japaneseCounting": "〇一二三四五六七八九十百千",
    "chineseCounting": "零一二三四五六七八九十百千",
    "chineseLegalSimplified": "零壹贰叁肆伍陆柒捌玖拾佰仟",
    "ideographLegalTraditional": "零壹貳參肆伍陸柒捌玖拾佰仟",
}
_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}
_HEBREW = dict(
    zip("תשרקצפעסנמלכיטחזוהדגבא", [400, 300, 200, *range(100, 9, -10), *range(9, 0, -1)])
)
_ONES = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen""".split()
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()
_ORDINALS = {"one": "first", "two": "second", "three": "third", "five": "fifth", "ty": "tieth"}
_ORDINALS |= {"eight": "eighth", "nine": "ninth", "twelve": "twelfth", "": "th"}


def numeral(number: int, form: str) -> str:
    """Write a number in a form, or else in digits."""
    form = form.replace("taiwanese", "chinese").removesuffix("Thousand")
    if form in _PATTERNS or not 0 < number < 4000:
        return _PATTERNS.get(form, "{}").format(number)
    if form in _CAPITALS:
        return numeral(number, _CAPITALS[form]).upper()
    if form in _ALPHABETS:
        rounds, letter = divmod(number - 1, len(_ALPHABETS[form]))
        return _ALPHABETS[form][letter] * (rounds + 1)
    if form in _DIGITS:
        return _by_place(number, form)
    if form == "lowerRoman":
        return _added_up(number, _ROMAN)
    if form == "hebrew1":  # 15 and 16 are 9 + 6 and 9 + 7.
        return _added_up(number, _HEBREW).replace("יה", "טו").replace("יו", "טז")
    if form in ENGLISH:
        return _in_english(number, form)
    return _SERIES.get(form, "")[number - 1 : number] or str(number)


def _by_place(number: int, form: str) -> str:
    digits, units = _DIGITS[form][:10], ["", *_DIGITS[form][10:]]
    if not units[1:]:
        return "".join(digits[int(digit)] for digit in str(number))
    places = zip(map(int, reversed(str(number))), units)
    text = "".join(reversed([digits[n] + unit if n else digits[0] for n, unit in places]))
    if form in ("japaneseCounting", "koreanCounting"):  # 110 is "hundred ten".
        return re.sub(f"{digits[0]}|{digits[1]}(?=.)", "", text)
    return re.sub("^一(?=十)|零(?=零|$)", "", text)


def _added_up(number: int, signs: dict[str, int]) -> str:
    text = ""
    for sign, worth in signs.items():
        times, number = divmod(number, worth)
        text += sign * times
    return text


def _in_english(number: int, form: str) -> str:
    tens, ones = divmod(number % 100, 10)
    words = _ONES[number % 100] if tens < 2 else f"{_TENS[tens - 2]}-{_ONES[ones]}"
    words = words.removesuffix("-zero")
    if form != "cardinalText":
        ending = next(ending for ending in _ORDINALS if words.endswith(ending))
        words = words.removesuffix(ending) + _ORDINALS[ending]
    if form == "ordinal":
        return f"{number}{words[-2:]}"
    return words.capitalize() if number < 100 else str(number)
