"""`bayesrun doctor`."""

from argparse import Namespace

from bayesrun.engines import doctor


def run(args: Namespace) -> bool:
    print(doctor.report())
    return True
