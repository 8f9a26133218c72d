"""The commands' work on sentences to tag."""

from dataclasses import replace
from typing import Any

import numpy as np

from stanal.errors import InputError
from stanal.files.output import check_table_path, write_table
from stanal.labelling import tagged_output
from stanal.labelling.estimators import build_estimator
from stanal.labelling.labels import class_key
from stanal.labelling.request import Request
from stanal.labelling.tagged_pool import TaggedPool, labelled_items, read_items
from stanal.messages import listed, log
from stanal.models.crf import ChainCRF
from stanal.models.crf.sharing import describe_sharing
from stanal.models.crf.strategies import NEED_DRAWS, pick_sentences, strategy_name
from stanal.models.inputs import cell_names
from stanal.tags import OUTSIDE, to_iob2

_MOST_SAMPLED = 2_000  # tagged tokens; beyond them, a run that can be checked takes over a minute
_SLOW_DRAWS = 20_000  # and beyond these, so do the draws for one batch


def select(request: Request) -> None:
    strategy = strategy_name(request.strategy)
    if request.audit:
        raise InputError(
            "--audit is for classes. For a test set, tag a batch from --strategy random, keep it "
            "out of the fit, and pass it to `stanal evaluate`."
        )
    tagged_output.check_batch_path(request)
    pool, classes = _sorted_pool(request)
    tagged_output.check_classes(classes, request)
    model = _estimator(request, classes)
    fresh, skipped = _candidates(pool, request.target)
    rng = np.random.default_rng([request.seed, int(pool.known.sum())])
    informed = len({tag for tags in pool.tags for tag in tags or ()}) > 1
    if informed and len(fresh) + len(skipped):
        log.info(f"{_progress(pool)} Fitting...")
        model.fit(pool.tokens, pool.tags, pool.groups)
        if strategy in NEED_DRAWS and pool.tagged_tokens > _SLOW_DRAWS:
            log.info("Sampling will take minutes. --strategy maxgec-map needs only this fit.")
    elif strategy not in ("random", "longest"):  # the prior alone would ask for the longest
        log.info(f"{_progress(pool)} With nothing to learn from yet, the batch is random.")
        strategy = "random"
    picks: list[int] = []
    for rows in (fresh, skipped):
        some, size = pool.take(rows), request.batch - len(picks)
        order = pick_sentences(
            model, some.tokens, some.groups, size, strategy, rng, request.per_token
        )
        picks += rows[order].tolist()
    if len(picks) < request.batch:
        log.info(f"Only {len(picks)} sentences are left." if picks else "Nothing is left to tag.")
    batch = pool.take(picks)
    tags: list[list[str]] = [[OUTSIDE] * len(tokens) for tokens in batch.tokens]
    errors: Any = [None] * len(picks)
    if informed and picks:
        tags = model.predict(batch.tokens, batch.groups)
        draws = None if strategy in NEED_DRAWS else "mode"
        errors = model.gibbs_error(batch.tokens, batch.groups, draws)
    tagged_output.write_batch(batch, tags, errors, classes, request)


def fit(request: Request) -> None:
    tagged_output.protect_tags(request.out)
    pool, classes = _sorted_pool(request)
    if len(classes) < 2:
        seen = f"only the tag {classes[0]!r}" if pool.known.any() else "no tags"
        raise InputError(
            f"Found {seen}. Pass tagged files with --labels, name the data's column of tags with "
            "--tag-column, or name the entity types with --classes."
        )
    model = _estimator(request, classes)
    log.info(f"{_progress(pool)} Fitting...")
    model.fit(pool.tokens, pool.tags, pool.groups)
    log.info(f"The mode's objective is {model.objective_:,.1f}, with {len(classes)} tags.")
    if pool.tagged_tokens <= _MOST_SAMPLED or "iter_sampling" in request.settings:
        if model.sample_posterior().diagnostics_.trusted:  # if not, it has warned
            log.info(model.diagnostics_)
    else:
        log.info(
            "The posterior was not sampled: it would take minutes, and tagging needs only the "
            f"mode. For draws in the model file, add --set iter_sampling={model.iter_sampling}."
        )
    model._table = {"domain": request.domain, "domain_per_file": request.domain_per_file}
    model.save(request.out)
    log.info(describe_sharing(model))
    log.info(f"Wrote the model to {request.out}.")


def predict(model: ChainCRF, request: Request) -> None:
    tagged_output.check_columns_name(request.out)
    pool = read_items(_as_fitted(model, request), tagged=False)
    tagged_output.write_predictions(pool, _predicted(model, pool), request.out)


def evaluate(model: ChainCRF, request: Request) -> None:
    from stanal.evaluation.entities import tagging_scores

    check_table_path(request.out)
    tagged_output.protect_tags(request.out)
    if request.sigma or request.against:
        raise InputError("--sigma and --against are for classes. Evaluate each tagger by itself.")
    pool, _ = labelled_items(_as_fitted(model, request))
    pool = pool.take(np.flatnonzero(pool.known))
    if not pool.items:
        raise InputError(
            "Found no tags to score against. Pass --labels, or name their column with --tag-column."
        )
    predicted = _predicted(model, pool)
    if seen := int(model._was_fitted_on(pool.tokens).sum()):
        log.warning(
            f"Warning: the model was fitted on {seen} of these {len(pool.items)} sentences, so "
            "the scores flatter it. Evaluate on a random sample that was kept out of the fit."
        )
    domains = None if pool.groups is None else cell_names(pool.groups.to_numpy())
    truth = [tags for tags in pool.tags if tags]
    table = tagging_scores(truth, predicted, domains, random_state=request.seed)
    write_table(table.round(4), request.out)


def corpus(request: Request) -> dict[str, Any]:
    """The arguments that a study takes from the files."""
    pool, _ = labelled_items(request)
    return {"X": pool.tokens, "y": pool.tags, "domains": pool.groups}


def _sorted_pool(request: Request) -> tuple[TaggedPool, list[str]]:
    """Sorted by id, so that the order of the files and of their sentences changes nothing."""
    pool, classes = labelled_items(request)
    keys = [(item.id, item.sentence.tokens, item.sentence.tags or []) for item in pool.items]
    return pool.take(sorted(range(len(keys)), key=keys.__getitem__)), classes


def _estimator(request: Request, classes: list[str]) -> Any:
    if request.features or request.encoder:
        raise InputError(
            "--features and --encoder are for classes. Tokens get the default features here; "
            "in Python, you can give your own."
        )
    return build_estimator(ChainCRF, request, classes=classes)


def _candidates(pool: TaggedPool, target: str | None) -> tuple[np.ndarray, np.ndarray]:
    """One row for each text without tags: those never offered, and those that were skipped."""
    keys = pool.keys
    wanted = ~np.isin(keys, keys[pool.known])
    if target is not None:
        known = sorted({name for item in pool.items for name in item.domain})
        meant = {target} & set(known) or {n for n in known if class_key(n) == class_key(target)}
        if not meant:
            cure = f"The data have {listed(known, 20)}." if known else "Use --domain-per-file."
            raise InputError(f"--target {target!r} is not a domain. {cure}")
        wanted &= [bool(meant.intersection(item.domain)) for item in pool.items]
    rows = np.flatnonzero(wanted)
    rows = np.sort(rows[np.unique(keys[rows], return_index=True)[1]])
    offered = [row for row, item in enumerate(pool.items) if item.id in pool.offered]
    skipped = np.isin(keys[rows], keys[offered])
    return rows[~skipped], rows[skipped]


def _as_fitted(model: ChainCRF, request: Request) -> Request:
    """Fill in the domain options that the model was fitted with."""
    if model._dicts:
        raise InputError(
            "This model was fitted on feature dicts, so it cannot read a file of tokens. "
            "Use it from Python."
        )
    if request.domain or request.domain_per_file or not model._table:
        return request
    stored = model._table
    return replace(
        request, domain=tuple(stored["domain"]), domain_per_file=stored["domain_per_file"]
    )


def _predicted(model: ChainCRF, pool: TaggedPool) -> list[list[str]]:
    if pool.groups is None and len(model.domains_) > 1:
        raise InputError(
            f"The model has the domains {listed(model.domains_)}, but the data name none. Put a "
            "comment '# domain = ...' above each sentence, or use --domain or --domain-per-file."
        )
    if pool.groups is not None and model._groupings:
        new = sorted(set(cell_names(pool.groups.to_numpy())) - set(model.domains_))
        if new:
            log.info(f"The model has not seen the domain {listed(new)}, and tags it as a new one.")
    taggings = model.predict(pool.tokens, pool.groups)
    return [list(map(str, to_iob2(tags) if model.scheme_ else tags)) for tags in taggings]


def _progress(pool: TaggedPool) -> str:
    return f"{len(pool.items):,} sentences, {pool.known.sum():,} tagged."
