"""Text to syntax tree, with errors that point at the place."""

from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple

from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken, v_args

from hepmva.errors import HepmvaError, suggest
from hepmva.expressions.functions import CONSTANTS, FUNCTIONS, SPELLINGS
from hepmva.expressions.nodes import Call, Column, Counter, Index, Node, Number, Reduction, Text
from hepmva.expressions.reductions import REDUCTIONS

MAX_LENGTH = 20_000

# C's precedence, with ^ above the signs. Where TTreeFormula groups in another way than C or
# mathematics (a%b*c, a%b%c, a<b==c, a<<b+c, a^b^c) there is no rule, so parentheses are needed.
_GRAMMAR = r"""
    start: [(NAME | QUOTED_NAME) ":="] choice
    ?choice: either | either "?" choice ":" choice -> choose
    !?either: both | either "||" both -> binary
    !?both: bit_or | both "&&" bit_or -> binary
    !?bit_or: bit_and | bit_or "|" bit_and -> binary
    !?bit_and: comparison | bit_and "&" comparison -> binary
    !?comparison: shift | shift ("<" | "<=" | ">" | ">=" | "==" | "!=") shift -> compare
    !?shift: sum | power ("<<" | ">>") power -> binary
    !?sum: remainder | sum ("+" | "-") remainder -> binary
    !?remainder: product | product "%" signed -> binary
    !?product: signed | product ("*" | "/") signed -> binary
    !?signed: power | ("+" | "-") signed -> unary
    !?power: inverted | inverted ("^" | "**") operand -> binary
    !?operand: inverted | ("+" | "-") operand -> unary
    !?inverted: indexed | ("!" | "~") operand -> unary
    ?indexed: atom | indexed "[" [choice] "]" -> index
    ?atom: NUMBER -> number
        | STRING -> string
        | NAME -> name
        | QUOTED_NAME -> quoted_name
        | NAME "(" [choice ("," choice)*] ")" -> call
        | "(" choice ")"

    NAME: /@?[^\W\d]\w*((::|@?\.)\w+)*\$?/
    QUOTED_NAME: /`([^`]|``)*`/
    STRING: /"[^"]*"|'[^']*'/
    NUMBER: /0[xX][0-9a-fA-F]+[uUlL]*|([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?[fFuUlL]*/
    %ignore /\s+/
"""

_CURES = {
    "=": "Compare with ==, and name an expression with :=.",
    "and": "Write && for 'and'.",
    "or": "Write || for 'or'.",
    **dict.fromkeys(
        ["<", "<=", ">", ">=", "==", "!="],
        "Each comparison needs two sides of its own: write a < x && x < b, or add parentheses.",
    ),
    **dict.fromkeys(
        ["*", "/", "%", "^", "**", "<<", ">>", "+", "-"],
        "Either a value is missing, or parentheses must say what is computed first.",
    ),
    ",": "Commas only separate a function's arguments; decimals take a point.",
    ")": "A value or an opening parenthesis is missing before it.",
    **dict.fromkeys("\"'`", "Close the quotes."),
}


@dataclass(frozen=True)
class BareName(Column):
    """A name without back-quotes, which may yet turn out to be an alias."""


class Parsed(NamedTuple):
    """The ``alias`` of ``alias := ...``, if any, and the tree, in which aliases are still names."""

    alias: str | None
    tree: Node


class _Misplaced(Exception):
    """A fault at a token. The arguments are the token and the message."""


@lru_cache(maxsize=4096)
def parse_text(text: str) -> Parsed:
    if len(text) > MAX_LENGTH:
        raise HepmvaError(
            f"The expression {shortened(text)!r} has {len(text):,} characters, and the limit is "
            f"{MAX_LENGTH:,}. Compute part of it beforehand, as a column."
        )
    if not text.strip():
        raise HepmvaError("An expression is empty. Give a column's name or a formula.")
    try:
        parsed: Any = _parser().parse(text)
        return parsed
    except _Misplaced as error:
        place, problem = error.args[0].start_pos, error.args[1]
    except UnexpectedInput as error:
        if isinstance(error, UnexpectedToken) and error.token.type == "$END":
            place, problem = len(text), "It ends too early: a value or a bracket is missing."
        else:
            place = error.pos_in_stream or 0
            found = str(error.token) if isinstance(error, UnexpectedToken) else text[place]
            cure = "Add an operator, or put a name with spaces or signs in `back-quotes`."
            problem = f"{shortened(found)!r} is not expected here. {_CURES.get(found, cure)}"
    start = max(0, place - 40)
    excerpt = "".join(c if c.isprintable() else " " for c in text[start : place + 30])
    raise HepmvaError(
        f"Cannot read the expression at character {place + 1}. {problem}\n"
        f"    {excerpt}\n    {' ' * (place - start)}^"
    )


def shortened(text: str) -> str:
    return text if len(text) <= 80 else text[:77] + "..."


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", lexer="basic", transformer=_TreeBuilder())


def _unquoted(token: Token) -> str:
    return token[1:-1].replace("``", "`") if token.type == "QUOTED_NAME" else str(token)


def _truth(node: Node) -> Number | None:
    if isinstance(node, BareName) and node.name in ("true", "false"):
        return Number(int(node.name == "true"))
    return None


@v_args(inline=True)
class _TreeBuilder(Transformer):
    def start(self, alias: Token | None, tree: Node) -> Parsed:
        return Parsed(None if alias is None else _unquoted(alias), tree)

    def choose(self, condition: Node, if_true: Node, if_false: Node) -> Node:
        first, second = _truth(if_true), _truth(if_false)
        branches = (first, second) if first and second else (if_true, if_false)
        return Call("?:", (condition, *branches))

    def compare(self, left: Node, operator: Token, right: Node) -> Node:
        # Everywhere else "true" is a column: calibration samples call their target so.
        if operator in ("==", "!="):
            right = _truth(right) or right
        return Call(str(operator), (left, right))

    def binary(self, left: Node, operator: Token, right: Node) -> Node:
        return Call("^" if operator == "**" else str(operator), (left, right))

    def unary(self, operator: Token, operand: Node) -> Node:
        if operator == "+":
            return operand
        if operator == "-" and isinstance(operand, Number) and operand.value <= 2**63:
            return Number(-operand.value)
        return Call("negate" if operator == "-" else str(operator), (operand,))

    def index(self, target: Node, index: Node | None) -> Node:
        if isinstance(target, Index):
            return Index(target.target, (*target.indices, index))
        return Index(target, (index,))

    def number(self, token: Token) -> Node:
        is_hex = token[:2].lower() == "0x"
        digits = token.rstrip("uUlL" if is_hex else "fFuUlL")
        if is_hex and int(digits, 16) >= 2**64:
            raise _Misplaced(token, "This number needs more than 64 bits.")
        if is_hex or (digits.isdigit() and len(digits) <= 20 and int(digits) < 2**64):
            return Number(int(digits, 16 if is_hex else 10))
        return Number(float(digits))

    def string(self, token: Token) -> Node:
        return Text(token[1:-1])

    def quoted_name(self, token: Token) -> Node:
        return Column(_unquoted(token))

    def name(self, token: Token) -> Node:
        if token in ("Entry$", "LocalEntry$", "Iteration$"):
            return Counter(token.removeprefix("Local"))
        if token.endswith("$") or "@" in token or token + "()" in CONSTANTS:
            known = ["Entry$", "Iteration$", "Alt$(...)", *(f"{name}(...)" for name in REDUCTIONS)]
            hint = suggest(token, [*known, *CONSTANTS])
            raise _Misplaced(token, f"{shortened(str(token))!r} is not a value. {hint}")
        return BareName(str(token))

    def call(self, token: Token, *given: Node | None) -> Node:
        arguments = tuple(node for node in given if node is not None)
        if not arguments and token + "()" in CONSTANTS:
            return Number(CONSTANTS[token + "()"])
        if not arguments and token.endswith(".size"):
            return Reduction("Length$", (BareName(token.removesuffix(".size").strip("@")),))
        name = SPELLINGS.get(token) or SPELLINGS.get(token.removeprefix("std::")) or str(token)
        function = FUNCTIONS.get(name) or REDUCTIONS.get(name)
        if function is None:
            named = [known for known in (*REDUCTIONS, *SPELLINGS, *CONSTANTS) if known[0].isalpha()]
            unknown = shortened(name)
            raise _Misplaced(token, f"There is no function {unknown!r}. {suggest(unknown, named)}")
        if len(arguments) not in function.n_arguments:
            counts = " or ".join(map(str, function.n_arguments[:4]))
            more = " or more" if len(function.n_arguments) > 4 else ""
            problem = f"{token} takes {counts}{more} argument(s), not {len(arguments)}."
            raise _Misplaced(token, problem)
        return Reduction(name, arguments) if name in REDUCTIONS else Call(name, arguments)
