"""Write batches of sentences and predicted tags, and never over someone's tags."""

from collections.abc import Sequence
from pathlib import Path

from stanal.errors import InputError
from stanal.files import annotation, annotation_spans
from stanal.files.annotation_spans import Offer
from stanal.files.atomic import check_writable, write_bytes
from stanal.files.conll import DOCUMENT, Sentence, format_columns
from stanal.files.output import emit
from stanal.files.sentences import SPREADSHEETS, comments
from stanal.files.tables import TABLES
from stanal.files.text import extension, read_bytes
from stanal.labelling.request import Request
from stanal.labelling.tagged_pool import CHECK, TaggedPool, fingerprint, is_untouched, read_tagged
from stanal.messages import log
from stanal.tags import OUTSIDE, parse

_NEXT = {
    None: "Correct their tags, delete any sentence that you do not check, and pass the file back",
    "label-studio": "Import them, correct them, export the project as JSON, and pass that back",
    "doccano": "Import them as JSONL, correct them, export the approved ones, and pass those back",
}


def check_batch_path(request: Request) -> None:
    out = request.out
    if request.format is None:
        check_columns_name(out)
    else:
        annotation.check_path(request.format, out)
    if out and request.format == "label-studio":
        config = out.with_suffix(".xml")
        check_writable(config)
        if config.is_file() and not read_bytes(config).lstrip().startswith(b"<View"):
            raise InputError(f"The configuration would replace {config}. Choose another --out.")
    protect_tags(out)


def check_classes(classes: Sequence[str], request: Request) -> None:
    if request.format and not _kinds(classes):
        raise InputError(
            f"--format {request.format} needs entity types. Name them, as in --classes PER,LOC; "
            "other kinds of tags go out as columns, without --format."
        )


def protect_tags(out: Path | None) -> None:
    """Older predictions are kept too: they look like anyone's tags, and may have been corrected."""
    if out is None or not out.is_file():
        return
    content = read_bytes(out).replace(b"\0", b"")
    is_batch = any(mark.encode() in content for mark in (f"# {CHECK} =", annotation.ID))
    try:
        worked_on = any(s.tags and not is_untouched(s) for s in read_tagged(out))
    except InputError:  # a batch that was mangled while it was corrected is still someone's work
        worked_on = is_batch
    if b'"annotations"' in content and is_batch:  # it was checked, even if nothing was changed
        worked_on = True
    if worked_on:
        raise InputError(
            f"--out {out} holds tags, which would be lost. Choose another name, or delete it first."
        )


def write_batch(
    batch: TaggedPool,
    taggings: Sequence[list[str]],
    errors: Sequence[float | None],
    classes: Sequence[str],
    request: Request,
) -> None:
    offers = []
    for item, tags, error in zip(batch.items, taggings, errors, strict=True):
        tokens = item.sentence.tokens
        notes = {"id": "", **dict(zip(batch.groupings, item.domain, strict=True))}
        notes |= {"id": item.id, "text": " ".join(tokens)}
        notes |= {} if error is None else {"gibbs_error": f"{error:.4f}"}
        offers.append(Offer(tokens, tags, notes | {CHECK: fingerprint(tokens, tags)}))
    out = request.out
    if request.format == "label-studio" and out:
        config = out.with_suffix(".xml")
        write_bytes(config, annotation_spans.label_studio_config(_kinds(classes)))
        log.info(f"Wrote the project's labelling configuration to {config}.")
        content = annotation_spans.label_studio_tasks(offers)
    elif request.format == "doccano":
        content = annotation_spans.doccano_lines(offers)
    else:
        blocks = (
            [*comments(notes), *map("\t".join, zip(tokens, tags, strict=True))]
            for tokens, tags, notes in offers
        )
        content = format_columns(blocks, _is_spreadsheet(out))
    emit(content, out)
    if out and offers:
        log.info(f"Wrote {len(offers)} sentences to {out}. {_NEXT[request.format]} with --labels.")


def write_predictions(pool: TaggedPool, taggings: Sequence[list[str]], out: Path | None) -> None:
    """The input's own lines, with one more column."""
    tabs = _is_spreadsheet(out)
    pairs = zip(pool.items, taggings, strict=True)
    content = format_columns((_extended(i.sentence, tags, tabs) for i, tags in pairs), tabs)
    if out and out.is_file() and read_bytes(out) != content:
        protect_tags(out)
    emit(content, out)


def _extended(sentence: Sentence, tags: list[str], tabs: bool) -> list[str]:
    first = sentence.lines[0]
    gap = "\t" if tabs or "\t" in first.text or len(first.cells) == 1 else " "
    before = [
        gap.join([*line.split(), OUTSIDE]) if line.startswith(DOCUMENT) else line
        for line in sentence.before
        if not line.startswith(f"# {CHECK} =")  # these are predictions, and no one's work
    ]
    pairs = zip(sentence.lines, tags, strict=True)
    return [*before, *(gap.join([*line.cells, tag]) for line, tag in pairs)]


def _kinds(classes: Sequence[str]) -> list[str]:
    return sorted({parse(tag)[1] for tag in classes} - {""})


def _is_spreadsheet(out: Path | None) -> bool:
    return out is not None and extension(out) in SPREADSHEETS


def check_columns_name(out: Path | None) -> None:
    if out and extension(out) in TABLES and not _is_spreadsheet(out):
        raise InputError(
            f"Tags are written as CoNLL columns, which {out} would not be taken for. End the name "
            "in .conll, or in .tsv for a spreadsheet. A batch can also go out with --format."
        )
