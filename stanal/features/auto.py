"""The default features: an encoder's, unless the pool is too large or the encoder cannot be had."""

from collections.abc import Sequence

from stanal.arrays import limits
from stanal.errors import InputError
from stanal.features.encoder import open_encoder
from stanal.features.encoder_files import DEFAULT
from stanal.features.reading import LONGEST
from stanal.messages import log

AUTO, BEST, WORDS_ALONE = "auto", "embeddings+tfidf", "tfidf"


def recipe_for(texts: Sequence[str | bytes]) -> str:
    """Choose the features of a pool of texts to classify, and say which they are."""
    characters = sum(min(len(text), LONGEST) for text in set(texts))
    fits = len(texts) <= limits.encoded_texts and characters <= limits.encoded_characters
    size = f"{len(texts):,} texts of {characters:,} characters"
    return BEST if _takes_encoder(fits, size, BEST) else WORDS_ALONE


def encoder_for(tokens: int) -> str | None:
    """Choose the encoder, if any, for a pool of so many tokens to tag, and say so."""
    fits = tokens <= limits.encoded_tokens
    return DEFAULT if _takes_encoder(fits, f"{tokens:,} tokens", "embeddings") else None


def encoder_fault() -> str:
    """Fetch the default encoder. Give the reason if it cannot be had, or else nothing."""
    try:
        open_encoder(DEFAULT)
    except InputError as error:
        return str(error)
    return ""


def _takes_encoder(fits: bool, size: str, recipe: str) -> bool:
    if not fits:
        log.remark(
            f"Features: {WORDS_ALONE}, since {size} would take long to encode. If you can wait, "
            f"{recipe} needs fewer labels."
        )
    elif fault := encoder_fault():
        log.warning(
            f"Warning: the features are {WORDS_ALONE}, which needs more labels than {recipe}, "
            f"since the encoder cannot be had. Run `stanal doctor` to fetch it. {fault}"
        )
    else:
        log.remark(f"Features: {recipe}.")
        return True
    return False
