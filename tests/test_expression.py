"""skim's reading of `-k` and `-m`, against pytest's."""

import itertools
import random

from _pytest.mark.expression import Expression as StockExpression

from pytest_skim.plan.expression import Expression, ExpressionError

WORDS = ["a", "b[1-x]", "c.py::d", "True"]
TOKENS = [*WORDS, *WORDS, "and", "or", "not", "(", ")", "!"]


def expressions():
    generator = random.Random(1)
    for _ in range(5000):
        text = " ".join(generator.choices(TOKENS, k=generator.randint(0, 6)))
        try:
            yield text, StockExpression.compile(text)
        except Exception:  # its type differs between versions
            yield text, None


def test_same_answers_and_same_refusals():
    for text, stock in expressions():
        try:
            own = Expression(text)
        except ExpressionError:
            assert stock is None, text
            continue
        if not own.has_arguments:
            for true_words in itertools.combinations(WORDS, 2):
                assert own.evaluate(true_words.__contains__) == stock.evaluate(true_words.__contains__), text


def test_an_answer_despite_an_unknown_word_holds_either_way():
    for text, stock in expressions():
        if stock is not None:
            answer = Expression(text).evaluate(_partly_known)
            possible = {
                stock.evaluate(lambda word, a=a: a if word == "a" else word == "True") for a in (False, True)
            }
            assert answer is None or possible == {answer}, text


def _partly_known(word):
    return None if word == "a" else word == "True"
