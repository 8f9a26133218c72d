"""The data's own columns, beside those of a batch or of predictions."""

import pandas as pd

from stanal.messages import log


def with_kept(ours: pd.DataFrame, theirs: pd.DataFrame, first: bool) -> pd.DataFrame:
    """Their columns come `first`, or last. Ours keep their names, and none of their cells is lost.

    Two columns of one name become one if theirs has nothing that ours lacks.
    """
    ours, theirs = ours.reset_index(drop=True), theirs.reset_index(drop=True)
    for name in theirs.columns.intersection(ours.columns):
        cells = theirs[name].map(str.strip)
        if ((cells == "") | (cells == ours[name].map(lambda cell: str(cell).strip()))).all():
            ours[name] = theirs[name] = theirs[name].where(cells != "", ours[name])
            continue
        other = f"input_{name}"
        while other in theirs:
            other = f"input_{other}"
        log.info(f"The data's column {name!r} is kept as {other!r}, since stanal writes that name.")
        theirs = theirs.rename(columns={name: other})
    both = pd.concat([theirs, ours] if first else [ours, theirs], axis=1)
    return both.loc[:, ~both.columns.duplicated()]
