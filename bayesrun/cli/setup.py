"""`bayesrun setup`."""

from argparse import Namespace

from bayesrun.engines import doctor, toolchain


def run(args: Namespace) -> bool:
    toolchain.install(progress=True)
    print(doctor.report())
    return True
