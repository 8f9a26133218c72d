"""The Krippendorff's alpha that `stanal status` gives on convabuse, beside a library's."""

import re
import subprocess

import krippendorff
import pandas as pd

from analysis.measuring import STANAL, arguments, publish

if __name__ == "__main__":
    path = arguments(__doc__).corpora / "convabuse" / "convabuse.csv"
    command = [*STANAL, "status", path, "--id=item", "--coder=domain"]
    report = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    votes = pd.read_csv(path, keep_default_na=False)
    votes["code"] = pd.factorize(votes.label)[0]
    table = votes.pivot(index="domain", columns="item", values="code")
    row = {
        "items": table.shape[1],
        "coders": len(table),
        "stanal": float(re.search(r"alpha is (\S+)", report)[1]),
        "krippendorff": krippendorff.alpha(table.to_numpy(float), level_of_measurement="nominal"),
    }
    publish([row], "agreement")
