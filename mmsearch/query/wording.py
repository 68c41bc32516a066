"""The vocabulary of queries: which words are operators and which are filler. Add wording here."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from string import punctuation

from mmsearch.models.english import STOP_WORDS, is_everyday, misspellings, word_set
from mmsearch.query.tree import Node
from mmsearch.runtime.forks import cached_property

ARTICLES = word_set("a an the my our ein eine einen einem un une una")
PREPOSITIONS = word_set(
    "in on at by near under over from with to into behind beside next inside outside around during "
    "while is are was were am im auf mit bei vor sur dans avec en con op met"
)
COLOURS = "black|white|red|green|blue|yellow|orange|pink|purple|brown|gr[ae]y|silver|gold|tan"
ADJECTIVE = rf"{COLOURS}|big|small|large|little|old|young|tall|short|one|two|three|four|\d\d?"
_PHOTOS = r"(?:photo(?:graph|'s)?|pict\w{2,4}|pic|image|snap(?:shot)?|shot|video|foto|bilde?r?)s?"
# They join a phrase to the rest of a query, and say nothing once that has been taken away.
JOINING = word_set(
    "which who where when what i we me us them they those ones any only just also too both either "
    "all together alone else been do does did have has had want see show shows showing include "
    "including included contain contains containing featuring counting take taken took captured "
    "photographed located dated recorded wearing visible anywhere everywhere every everyone "
    "everything anything something please very circa earlier i'm they're von aus à"
).union(PREPOSITIONS, STOP_WORDS - {"up", "down"})
# The same, beside a place or a folder.
VISITING = word_set(
    "trip trips holiday holidays vacation visit visited go went folder folders album albums tagged"
)

# Other ways to say the same, each rewritten to one that is read.
_SAME = {
    r"[,.!? ]+(?:please|pls|thanks|thank you|for me|in them|(?:in|from) my library)\W*$": "",
    r"\b(?:nothing|nobody|no one) (?:but|except|other than) |\bnot (?:only|just) ": "",
    r",? with (?:or|and) without [^,]*": "",
    r"\bbut also\b|\bas well as\b": "and",
    r"\bnot without\b": "with",
    r"\bnot far from\b": "near",
    r"\b(?:not a single|not one|zero|hardly any)(?= \w)(?! gravity)": "no",
    r"\b(?:nobody|no[ -]one|no other people)\b": "no people",
    r"\bno people (?:is|are) (?=\w+ing\b)": "no people ",
    r"\bany(?:one|body)\b(?! but| except)": "people",
    r"\b((?:all|any|every)\w*\b[^,]{0,30}?) but (?!not?\b|with|only)": r"\1 except ",
    r"\b(?!gluten|sugar|dairy|duty|hands)(\w+)-free((?: \w+)?)": r"\2 without \1",
    r"(\b(?:not?|without)\b[^,]{0,40}?) (?:in (?:sight|view|the \w+ground)|[io]n it)\b": r"\1",
    r"\bnon[- ](?!smoking|stop)(\w+)((?: \w+)?)": r"\2 not \1",
    r"\bexcluded\b": "not",
    r"^(?:没有|沒有)(\w+?)的(\w+)|^(\w+?)(?:[のが]い?ない|なしの?| 없는 )(\w*)": r"\2\4 -\1\3",
    r"\b(?:every|any|all) (?:year|month|date|place|city|country|folder)s? (?= ?except)": "",
    r"没有|沒有|不要": " without ",
    r"或者?": " or ",
    rf" in (?:the|the same|one) (?:{_PHOTOS}|frame)\b": "",
}
_REQUEST = (
    r"(?:(?:please|hey|hi|ok|(?:can|could|would) (?:you|i)|help me|let me|i can.?t|i.?m|i am"
    r"|i(?: want| need|(?: would|.d) (?:like|love))(?: to(?: see)?)?|(?:do|did|have) (?:i|we|you)"
    r"(?: ever)? (?:have|got|take|see|photograph)|(?:is|are) there|where(?:.s| is| are| was)"
    r"|(?:show|find|get|give) (?:me|us)|show(?! \w+ing\b)|find|(?:search|look|looking) for"
    r"|(?:pull|bring) up|(?:see|get|list|display)(?= all| my| the| some| photos| pic)|how many"
    r"|only|just(?! married)|either|both|zeige? mir|montre-moi|muéstrame),? )*"
    r"(?:(?:(?:an?|some|any|all|every|of|my|our|the|that|those|which|what|got|chance|you|have"
    rf"|ein|un[ae]?) )*(?:{_PHOTOS}|(?<=the )ones?) "
    r"(?:(?:that |which )?(?:i|we) (?:took|have) |taken |do i have )?"
    r"(?:(?:of|showing|containing|featuring|(?:that |which )?(?:shows?|has|have|contains?)"
    r"|with|where|von|mit|d[ei]|avec|con) |d['\u2019])"
    rf"|all (?:of )?(?:my|our|the) |all (?=\w+s\b)|any |some (?=\w+s\W*$))?"
)
# "Dog photos" asks for dogs, but "a man taking photos" and "a wall with pictures" mean the photos.
_TRAILING = rf"(?!.*\b(?:tak\w+|framed|hanging|holding|viewing) )((?:\S+ ){{1,3}}){_PHOTOS}\W*"
_END = r"(?![\w'\u2019-])"
# The first that fits decides. First come phrases that only look like logic, and count as a word.
_ROLES = {
    "word_phrase": r"[\"“„][^\"“”]+[\"”“]"
    rf"|(?:an?|the|says|saying|reads|reading|words?|text|dr\.?|forget me):? (?:do )?not? \w+"
    r"|(?<!with )(?:no|do not|don.?t)(?: (?!or|and)\w+){1,3} (?:sign|symbol|zone|notice)\b"
    r"|(?<!with )no (?:parking|smoking|entry|trespassing|swimming|fishing|exit|man.?s)\b"
    r"|do not (?:enter|disturb|cross|touch)\b|no\.? \d{1,3}\b"
    r"|sans serif|sin city|outside of|away from"
    r"|(?<=\w )(?:no|without(?: an?)?|ohne) (?:shirt|teeth|hands|hemd)\b"  # the encoder knows these
    r"|trees? with(?:out| no) leaves|trick or treat\w*|(?:one|two|three) or (?:two|three|four|more)"
    rf"|(?!(?:\w+, ){{1,5}}\w+,? or )(?:{ADJECTIVE})(?:(?:,|,? and| &) (?:{ADJECTIVE}))+{_END}"
    r"|(?:salt|fish|mac|macaroni|rock|bed|hide|track|search|gin|bread|ham|bacon|butter|arts|bride"
    r"|mother) (?:and|&) (?:pepper|chips|cheese|roll|breakfast|seek|field|rescue|tonic|butter|eggs"
    r"|jelly|crafts|groom|baby)\b",
    "group": r"\([^()]*\b(?:or|and|not?|without|except)\b[^()]*\)",
    "without": r"(?:without|with out|w/o(?:ut)?|no|lack(?:s|ing)?|minus"
    r"|(?:free|devoid|empty) of|ohne|kein(?:e|en)?|sans|pas de|sin|senza|sem|zonder|geen|utan"
    rf"|uden|bez|без){_END}|[-!](?=[^\W\d]|\d{{4}}\b)",
    "except": r"(?:except|expect(?= for| in)|excl\.|excluding|with the exception of|other than"
    r"|(?:apart|aside) from"
    rf"|besides(?! an? | the )|au(?:ß|ss)er|sauf|excepto|tranne|behalve|кроме){_END}",
    "not": r"(?:not|\w+n['\u2019]t|(?:do|does|is|are)nt|never|nowhere|neither|nor|none|exclude"
    r"|unless|rather than|instead of|(?:leav(?:e|ing)|filter) out"
    r"|(?:avoid|omitt|ignor)ing(?! an? | the )"
    r"|(?:^|(?<=, )|(?<=but |and ))(?:hide|skip|ignore|omit|avoid|remove)(?! \w+ing)"
    rf"|nicht|pas|ni|niet|не){_END}",
    "but": rf"(?:but|aber|mais|pero|maar|ma(?= not)|(?<=, )(?:just|only)){_END}",
    "or": rf"(?:and/or|or|oder|ou|(?<!com )o(?= \S+$)|или){_END}|\|+|/(?=\s|[a-z]{{3}})",
    "and": rf"(?:and|plus(?! size)|und|et|[yeи](?= \S+$)){_END}|[&+]+(?= )",
    "comma": r"[,;]",
    "word": r"(?:[^\s,;/]|(?<=\d),(?=\d{3}\b)|(?<![a-z]{3})/|/(?-i:(?![a-z]{3})))+|\S",
}
_TOKEN = re.compile(" ?(?:{})".format("|".join(f"(?P<{r}>{p})" for r, p in _ROLES.items())), re.I)
NEGATIONS = ("without", "except", "not")
_OFTEN_MISSPELT = "without except excluding january february september october november december"
_TYPOS = {
    typo: word for word in _OFTEN_MISSPELT.split() for typo in misspellings(word) if typo != word
}
del _TYPOS["excerpt"]


@dataclass(frozen=True)
class Token:
    typed: str  # with the space before it
    role: str  # one of _ROLES, or "leaf"
    node: Node | None = None  # of a leaf

    @cached_property
    def text(self) -> str:
        """Without punctuation or a possessive's ending."""
        return re.sub(r"['\u2019]s$", "", self.typed.strip(f" “”„{punctuation}"))

    @cached_property
    def lower(self) -> str:
        return self.text.lower()

    @cached_property
    def is_telling(self) -> bool:
        is_filler = self.lower in JOINING or re.fullmatch(_PHOTOS, self.lower)
        is_word = self.role == "word" and bool(self.text)
        return self.role == "leaf" or is_word and (not is_filler or self.text == "US")

    @cached_property
    def is_unfamiliar(self) -> bool:
        """A name, a code, a rare word, or one of another language."""
        if self.role != "word" or not self.is_telling:
            return False
        if any(map(str.isdigit, self.text)):
            return len(self.text) > 2
        parts = re.findall(r"\w\w+|[^\W_a-z]", self.lower)
        return not all(map(is_everyday, parts))

    @property
    def is_capitalised(self) -> bool:
        return self.is_telling and self.text[0].isupper()


def as_tokens(text: str) -> list[Token]:
    text = " ".join(_TYPOS.get(word.lower(), word) for word in text.split())
    for pattern, plain in _SAME.items():
        text = re.sub(pattern, plain, text, flags=re.IGNORECASE)
    found = _TOKEN.finditer(without_filler(" ".join(text.split())))
    return [Token(each[0], str(each.lastgroup).removesuffix("_phrase")) for each in found]


def as_text(tokens: Sequence[Token]) -> str:
    return "".join(token.typed for token in tokens).strip()


def without_filler(text: str) -> str:
    """From "can you show me photos of dogs?" or "all my dog photos" to what is asked for."""
    rest = re.sub(f"^{_REQUEST}", "", text, flags=re.IGNORECASE)
    found = re.fullmatch(_TRAILING, rest, re.IGNORECASE)
    if found and found[1].lower().split()[-1] not in (STOP_WORDS - {"my", "our"}) | {"no"}:
        rest = found[1]
    return rest.rstrip("?! ")
