"""The log density that a compiled Stan program gives, for comparing with exact values."""

import subprocess

import numpy as np

from bayesrun.engines import cleanup
from bayesrun.engines.stan import compiler, data_file

COMMAND = "log_prob jacobian=0 constrained_params=point.json data file=data.json "
COMMAND += "output file=output.csv sig_figs=17"


def stan_density(program, points):
    """At each point, without the Jacobian or the constants that `~` drops."""
    executable, densities = compiler.executable(program), []
    with cleanup.scratch() as folder:
        (folder / "data.json").write_text(data_file(program.data))
        for point in points:
            (folder / "point.json").write_text(data_file(point))
            run = subprocess.run([executable, *COMMAND.split()], cwd=folder, capture_output=True)
            assert not run.returncode, run.stderr.decode()
            last_row = (folder / "output.csv").read_text().splitlines()[-1]
            densities.append(float(last_row.split(",")[0]))
    return np.array(densities)
